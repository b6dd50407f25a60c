// The viewer. `model/` has all its state, `parts/` shows that, and `worker/` asks the library, so that the page never waits.

import { render } from "preact";
import { followAddress } from "./model/address.js";
import { App } from "./parts/App.js";

followAddress();
render(<App />, document.body);

// The tree of names. Only the lines in sight are on the page.

import { useSignal } from "@preact/signals";
import { useLayoutEffect, useRef } from "preact/hooks";
import { outcomes } from "../model/comparison.js";
import { files, typeOf } from "../model/files.js";
import {
  choose,
  chosen,
  isOpen,
  type Line,
  lines,
  type Order,
  order,
  pane,
  search,
  toggle,
} from "../model/list.js";
import { compact, counted, grouped, listed, size } from "../text.js";
import { Badge, useSize } from "./controls.js";

const LINE_PIXELS = 44;

export function List() {
  const [top, height, active] = [useSignal(0), useSignal(0), useSignal(0)];
  const tree = useRef<HTMLDivElement>(null);
  const all = lines.value;
  useSize(tree, (_, own) => {
    height.value = own;
  });
  const activate = (at: number) => {
    const own = tree.current as HTMLElement;
    active.value = at;
    own.scrollTop = Math.min(
      Math.max(own.scrollTop, (at + 1) * LINE_PIXELS - own.clientHeight),
      at * LINE_PIXELS,
    );
  };
  useLayoutEffect(() => {
    activate(
      Math.max(
        all.findIndex((line) => !line.children && line.rows[0] === chosen.value),
        0,
      ),
    );
  }, [chosen.value, search.value, order.value, files.value, pane.value]);
  const press = (at: number) => {
    active.value = at;
    if (all[at].children) toggle(all[at]);
    else choose(all[at].rows[0].name);
  };
  const onKeyDown = (event: KeyboardEvent) => {
    const at = Math.min(active.value, all.length - 1);
    const page = Math.floor(height.value / LINE_PIXELS);
    const line = all[at];
    if (!line) return;
    const parent = all.findLastIndex((other, own) => own < at && other.depth < line.depth);
    const moves = {
      ArrowDown: at + 1,
      ArrowUp: at - 1,
      PageDown: at + page,
      PageUp: at - page,
      Home: 0,
      End: all.length,
      ArrowRight: at + 1,
      ArrowLeft: parent < 0 ? at : parent,
    };
    const wanted = moves[event.key as keyof typeof moves];
    const toggles = line.children && event.key === (isOpen(line) ? "ArrowLeft" : "ArrowRight");
    if (toggles || event.key === "Enter" || event.key === " ") press(at);
    else if (wanted === undefined) return;
    else {
      activate(Math.min(Math.max(wanted, 0), all.length - 1));
      if (!all[active.value].children) choose(all[active.value].rows[0].name, false);
    }
    event.preventDefault();
  };
  const first = Math.max(Math.floor(top.value / LINE_PIXELS) - 4, 0);
  return (
    <nav>
      <div class="bar">
        <input
          id="search"
          type="search"
          placeholder="Search"
          aria-label="Search the names"
          value={search.value}
          onInput={(event) => {
            search.value = event.currentTarget.value;
          }}
        />
        <select
          id="order"
          aria-label="Order"
          value={order.value}
          onChange={(event) => {
            order.value = event.currentTarget.value as Order;
          }}
        >
          <option value="name">By name</option>
          <option value="size">By size</option>
          {files.value.length > 1 && <option value="error">By error</option>}
        </select>
      </div>
      <button
        type="button"
        class="plain overview"
        aria-current={!chosen.value}
        onClick={() => choose()}
      >
        Overview
      </button>
      <div
        id="tree"
        ref={tree}
        role="tree"
        tabIndex={0}
        aria-label="Tensors"
        aria-activedescendant={`line-${active.value}`}
        onKeyDown={onKeyDown}
        onScroll={(event) => {
          top.value = event.currentTarget.scrollTop;
        }}
      >
        <div style={{ height: `${all.length * LINE_PIXELS}px` }}>
          {all.slice(first, first + height.value / LINE_PIXELS + 9).map((line, nth) => (
            <ListLine
              key={first + nth}
              line={line}
              at={first + nth}
              isActive={first + nth === active.value}
              onPress={press}
            />
          ))}
        </div>
        {all.length === 0 && (
          <p class="empty">{search.value ? "No name has that." : "No tensors."}</p>
        )}
      </div>
    </nav>
  );
}

function ListLine({
  line,
  at,
  isActive,
  onPress,
}: {
  line: Line;
  at: number;
  isActive: boolean;
  onPress(at: number): void;
}) {
  const { label, depth, rows, children, elements, bytes } = line;
  const { item, index, name } = rows[0];
  const differing =
    children && outcomes.value.length
      ? rows.filter(({ index }) => !["same", "pending"].includes(outcomes.value[index].kind)).length
      : 0;
  return (
    // biome-ignore lint/a11y/useKeyWithClickEvents: the tree takes the keys.
    <div
      id={`line-${at}`}
      role="treeitem"
      tabIndex={-1}
      title={children ? undefined : name}
      aria-level={depth + 1}
      aria-expanded={children && isOpen(line)}
      aria-selected={!children && rows[0] === chosen.value}
      data-active={isActive}
      style={{ top: `${at * LINE_PIXELS}px`, "--indent": `${24 + 14 * Math.min(depth, 8)}px` }}
      onClick={({ currentTarget }) => {
        currentTarget.closest<HTMLElement>("#tree")?.focus();
        onPress(at);
      }}
    >
      <b class="name">
        <bdi>{label}</bdi>
      </b>
      {differing > 0 ? (
        <span class="badge" data-kind="changed" title="Not known to be equal">
          {grouped(differing)} of {grouped(rows.length)}
        </span>
      ) : !children && outcomes.value[index] ? (
        <Badge outcome={outcomes.value[index]} />
      ) : (
        <span />
      )}
      <small>
        {children
          ? counted(rows.length, "tensor")
          : item.refusal
            ? "can't be read"
            : `${typeOf(item)} ${listed(item.shape)}`}
      </small>
      <small title="Elements and size">
        {elements > 0 && compact(elements)}
        {bytes > 0 && ` · ${size(bytes)}`}
      </small>
    </div>
  );
}

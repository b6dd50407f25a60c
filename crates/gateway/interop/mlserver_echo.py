"""A model for MLServer. It answers each input NAME with the output NAME_out."""

from typing import Any

from mlserver import MLModel
from mlserver.types import InferenceResponse, ResponseOutput


class Echo(MLModel):  # type: ignore[misc]
    async def predict(self, payload: Any) -> Any:
        outputs = [
            ResponseOutput(
                name=f"{given.name}_out",
                shape=given.shape,
                datatype=given.datatype,
                data=given.data,
            )
            for given in payload.inputs
        ]
        return InferenceResponse(model_name=self.name, outputs=outputs)

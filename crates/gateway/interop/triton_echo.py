"""A model for Triton's Python backend. It gives back its inputs, unless its kind says otherwise."""

import json
import time
from typing import Any

import triton_python_backend_utils as triton


def renamed(tensor: Any) -> Any:
    name = f"{tensor.name()}_out"
    if tensor.name() == "BF16":
        return triton.Tensor.from_dlpack(name, tensor.to_dlpack())
    return triton.Tensor(name, tensor.as_numpy())


class TritonPythonModel:
    def initialize(self, settings: dict[str, str]) -> None:
        self.name = settings["model_name"]
        self.sums: dict[int, Any] = {}
        if self.name == "slow":
            time.sleep(2)

    def execute(self, requests: list[Any]) -> list[Any] | None:
        if self.name != "repeat":
            return [self.answer(request) for request in requests]
        for request in requests:
            sender = request.get_response_sender()
            for value in request.inputs()[0].as_numpy().reshape(-1, 1):
                sender.send(triton.InferenceResponse([triton.Tensor("x_out", value)]))
            sender.send(flags=triton.TRITONSERVER_RESPONSE_COMPLETE_FINAL)
        return None

    def answer(self, request: Any) -> Any:
        if reason := json.loads(request.parameters() or "{}").get("refuse"):
            return triton.InferenceResponse([], error=triton.TritonError(reason))
        # Triton fills a batch's idle slots with requests of no sequence.
        if self.name == "sum" and request.correlation_id():
            key, step = request.correlation_id(), request.inputs()[0].as_numpy()
            is_start = request.flags() & triton.TRITONSERVER_REQUEST_FLAG_SEQUENCE_START
            self.sums[key] = step + (0 if is_start else self.sums[key])
            return triton.InferenceResponse([triton.Tensor("x_out", self.sums[key])])
        return triton.InferenceResponse([renamed(tensor) for tensor in request.inputs()])

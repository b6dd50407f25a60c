"""A model for Triton's Python backend. It gives back its inputs, unless a parameter says no."""

import json
from typing import Any

import triton_python_backend_utils as triton


def renamed(tensor: Any) -> Any:
    name = f"{tensor.name()}_out"
    if tensor.name() == "BF16":
        return triton.Tensor.from_dlpack(name, tensor.to_dlpack())
    return triton.Tensor(name, tensor.as_numpy())


def answer(request: Any) -> Any:
    if reason := json.loads(request.parameters() or "{}").get("refuse"):
        return triton.InferenceResponse([], error=triton.TritonError(reason))
    return triton.InferenceResponse([renamed(tensor) for tensor in request.inputs()])


class TritonPythonModel:
    def execute(self, requests: list[Any]) -> list[Any]:
        return [answer(request) for request in requests]

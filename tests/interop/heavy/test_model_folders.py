"""A real model's folder goes to a folder that transformers loads."""

import os
from pathlib import Path

import torch
import transformers
from conftest import convert, recipe
from huggingface_hub import hf_hub_download


def test_the_recipe_halves_a_model_from_the_hubs_cache():
    for name in "config.json", "tokenizer.json", "model.safetensors":
        cached = hf_hub_download("sentence-transformers/all-MiniLM-L6-v2", name)
    os.symlink(Path(cached).parent, "minilm")
    recipe("minilm-bf16/")
    original = transformers.AutoModel.from_pretrained("minilm")
    original.save_pretrained("sharded", max_shard_size="20MB")
    convert("sharded", "sharded-bf16/", "--cast-floats", "bf16", "--round")
    assert sorted(os.listdir("sharded-bf16")) == sorted(os.listdir("sharded"))

    words = transformers.AutoTokenizer.from_pretrained("minilm-bf16")("a test", return_tensors="pt")
    expected = original.bfloat16()(**words).last_hidden_state
    for folder in "minilm-bf16", "sharded-bf16":
        model = transformers.AutoModel.from_pretrained(folder, dtype=torch.bfloat16)
        assert model(**words).last_hidden_state.equal(expected)

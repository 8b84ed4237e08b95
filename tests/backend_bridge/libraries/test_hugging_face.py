"""Hugging Face's libraries, on a tiny model. `real_jobs.py` has public models."""

import pytest
import safetensors.torch
import torch
from accelerate.state import AcceleratorState
from peft import LoraConfig, PeftModel, get_peft_model
from safetensors import safe_open
from tokenizers import Tokenizer, models
from torch.testing import assert_close
from transformers import (
    GPT2Config,
    GPT2LMHeadModel,
    PreTrainedTokenizerFast,
    Trainer,
    TrainingArguments,
    pipeline,
)

import backend_bridge  # noqa: F401


def tiny_gpt():
    torch.manual_seed(0)
    sizes = {"vocab_size": 16, "n_embd": 8, "n_layer": 2, "n_head": 1, "n_positions": 16}
    return GPT2LMHeadModel(GPT2Config(bos_token_id=0, eos_token_id=None, **sizes))


def test_a_lora_run_in_bfloat16_resumes_to_the_very_same_losses(tmp_path, request):
    request.addfinalizer(lambda: AcceleratorState._reset_state(reset_partial_state=True))
    data = [{"input_ids": x, "labels": x} for x in torch.randint(16, (8, 6))]
    options = {"per_device_train_batch_size": 2, "logging_steps": 1, "learning_rate": 0.01}

    def run(checkpoint):
        model = get_peft_model(tiny_gpt(), LoraConfig(r=2, lora_dropout=0.3, fan_in_fan_out=True))
        arguments = TrainingArguments(tmp_path, max_steps=4, save_steps=2, bf16=True, **options)
        (trainer := Trainer(model, arguments, train_dataset=data)).train(checkpoint)
        assert model.device.type == "ocl"
        return [x["loss"] for x in trainer.state.log_history[:4]], model

    losses, trained = run(None)
    assert run(str(tmp_path / "checkpoint-2"))[0] == losses
    loaded = PeftModel.from_pretrained(tiny_gpt().ocl(), tmp_path / "checkpoint-4")
    assert_close(loaded.state_dict(), trained.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("device", ["ocl", "ocl:0", torch.device("ocl"), 0])
def test_safetensors_loads_onto_the_device(tmp_path, device):
    saved = {"a": torch.randn(3, 4).bfloat16().ocl(), "b": torch.arange(2).ocl()}
    safetensors.torch.save_file(saved, path := tmp_path / "x.safetensors", {"by": "us"})
    assert_close(safetensors.torch.load_file(path, device), saved)
    with safe_open(path, "pt", device) as file:
        assert_close(file.get_slice("a")[1:, :2], saved["a"][1:, :2])
        assert (file.metadata(), file.get_slice("a").get_shape()) == ({"by": "us"}, [3, 4])
    assert isinstance(file, safe_open) and isinstance(safe_open(path, "numpy"), safe_open)


@pytest.mark.parametrize(("device", "chosen"), [(None, "ocl"), (0, "ocl"), (-1, "cpu")])
def test_a_pipeline_goes_where_it_would_go_beside_a_gpu(device, chosen):
    words = PreTrainedTokenizerFast(tokenizer_object=Tokenizer(models.WordLevel({"a": 0}, "a")))
    made = pipeline("text-generation", tiny_gpt(), tokenizer=words, device=device)
    assert made.device.type == made.model.device.type == chosen


def test_a_cache_can_be_offloaded():
    model, prompt = tiny_gpt().eval().ocl(), torch.arange(6)[None].ocl()
    options = {"max_new_tokens": 3, "return_dict_in_generate": True, "output_logits": True}
    got = model.generate(prompt, cache_implementation="offloaded", **options)
    assert_close(got.logits, model.generate(prompt, **options).logits)
    assert got.past_key_values.layers[-1].keys.is_cpu


def test_a_model_that_makes_its_cache_compiles_whole():
    model, prompt = tiny_gpt().eval(), torch.arange(6)[None]
    compiled = torch.compile(model, backend="eager", fullgraph=True)
    assert_close(compiled(prompt).logits, model(prompt).logits)

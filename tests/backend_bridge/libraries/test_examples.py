"""`examples/chat.py` and `examples/finetune.py`, on a tiny Llama."""

import io
import re
import sys

import pytest
import torch
from peft import PeftModel
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast

from examples import chat, finetune

WORDS = [f"w{i}" for i in range(64)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path, vocabulary = tmp_path_factory.mktemp("llama"), {x: i for i, x in enumerate(WORDS)}
    words = Tokenizer(models.WordLevel(vocabulary, "w0"))
    words.pre_tokenizer = pre_tokenizers.Whitespace()
    template = "{% for x in messages %}{{ x.content }} w1 {% endfor %}"
    PreTrainedTokenizerFast(tokenizer_object=words, chat_template=template).save_pretrained(path)
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=64,
        hidden_size=64,
        intermediate_size=64,
        num_hidden_layers=1,
        num_attention_heads=2,
        num_key_value_heads=1,
        eos_token_id=None,
    )
    LlamaForCausalLM(config).save_pretrained(path)
    (path / "text.txt").write_text(" ".join(WORDS[:9] * 9))
    return path


@pytest.fixture
def run(monkeypatch, capsys, folder):
    monkeypatch.setenv("OCL_DSL_FALLBACK", "error")

    def printed(example, *arguments, typed=""):
        monkeypatch.setattr(sys, "argv", ["", "--model", *map(str, (folder, *arguments))])
        monkeypatch.setattr(sys, "stdin", io.StringIO(typed))
        example.main()
        return capsys.readouterr().out

    return printed


@pytest.mark.parametrize(
    "bits", [4, *(pytest.param(n, marks=pytest.mark.thorough) for n in (8, 16))]
)
def test_chat_answers_each_question(run, bits):
    text = run(chat, "--bits", bits, "--tokens", 3, typed="w5 w6\n\nw7\n")
    assert [len(re.findall(r"w\d+", x)) for x in text.splitlines()] == [3, 3, 0]


@pytest.mark.thorough
def test_a_qlora_runs_loss_follows_the_cpus(run, folder, tmp_path):
    def losses(*more):
        text = run(finetune, folder / "text.txt", "--steps", 8, "--length", 12, *more)
        return [float(x) for x in re.findall(r"loss (\S+)", text)]

    ours = losses("--output", tmp_path / "adapter")
    assert ours == pytest.approx(losses("--device", "cpu"), abs=2e-3)
    assert ours[-1] < ours[0] - 0.05
    adapted = PeftModel.from_pretrained(
        LlamaForCausalLM.from_pretrained(folder), tmp_path / "adapter", torch_device="cpu"
    )
    assert all(x.any() for name, x in adapted.named_parameters() if "lora_B" in name)


def test_finetune_refuses_to_overwrite_or_to_guess_an_encoding(run, folder, tmp_path, capsys):
    (tmp_path / "wide.txt").write_text("w1 w2", "utf-16")
    for arguments, cause in (
        ([tmp_path / "wide.txt"], "cannot be read as UTF-8"),
        ([folder / "text.txt", "--output", tmp_path], "exists already"),
    ):
        with pytest.raises(SystemExit):
            run(finetune, *arguments)
        assert cause in capsys.readouterr().err

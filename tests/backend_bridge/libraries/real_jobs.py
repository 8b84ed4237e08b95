"""A short job through each library, on a small public model. `dev.py libraries` runs these."""

import copy

import accelerate
import diffusers
import lightning
import peft
import pytest
import safetensors.torch
import sentence_transformers
import torch
import transformers
from huggingface_hub import hf_hub_download
from torch.testing import assert_close
from torch.utils.data import DataLoader
from transformers import AutoModelForCausalLM, AutoTokenizer, Trainer, TrainingArguments, pipeline

from tests.support import run_python

GPT, SPEECH = "distilbert/distilgpt2", "openai/whisper-tiny"
SENTENCES = "sentence-transformers/all-MiniLM-L6-v2"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
DIFFUSION = "google/ddpm-cifar10-32"
TEXTS = ["The kernel runs on every device.", "Nothing about this works at all."]
CLOSE = {"rtol": 1e-3, "atol": 1e-3, "check_device": False}
NO_DROPOUT = {"resid_pdrop": 0, "embd_pdrop": 0, "attn_pdrop": 0}


@pytest.fixture(autouse=True)
def accelerate_starts_anew():
    yield
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(scope="module")
def tokens():
    return AutoTokenizer.from_pretrained(GPT)(" ".join(TEXTS * 6), return_tensors="pt").input_ids


@pytest.fixture
def batches(tokens):
    return [{"input_ids": x, "labels": x} for x in tokens[0, :64].view(8, 8)]


def with_lora(**options):
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_pretrained(GPT, **options)
    return peft.get_peft_model(model, peft.LoraConfig(r=4, fan_in_fan_out=True))


@pytest.mark.parametrize("placing", ["ocl", "auto", "sequential", {"": 0}, "split", "on disk"])
def test_from_pretrained_with_any_device_map(tokens, placing, tmp_path):
    away = {"split": "cpu", "on disk": "disk"}.get(str(placing))
    if away:
        names = (*(f"h.{i}" for i in range(6)), "wte", "wpe", "drop", "ln_f")
        placing = {f"transformer.{x}": away if x == "h.3" else 0 for x in names} | {"lm_head": 0}
    model = AutoModelForCausalLM.from_pretrained(GPT, device_map=placing, offload_folder=tmp_path)
    prompt, options = tokens[:, :7], {"max_new_tokens": 6, "do_sample": False}
    want = AutoModelForCausalLM.from_pretrained(GPT).generate(prompt, **options)
    assert model.device.type == "ocl"
    assert model.generate(prompt.ocl(), **options).tolist() == want.tolist()


def trained(model, batches, folder, checkpoint=None, **options):
    options |= {"max_steps": 4, "save_steps": 2, "logging_steps": 1, "learning_rate": 2e-3}
    arguments = TrainingArguments(folder, per_device_train_batch_size=2, **options)
    (trainer := Trainer(model, arguments, train_dataset=batches)).train(checkpoint)
    assert model.device.type == ("cpu" if arguments.use_cpu else "ocl")
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)
    return [x["loss"] for x in trainer.state.log_history[:4]]


@pytest.mark.parametrize(("bf16", "tolerance"), [(False, 1e-3), (True, 3e-2)])
def test_trainer_with_lora(batches, tokens, tmp_path, bf16, tolerance):
    want = trained(with_lora(**NO_DROPOUT), batches, tmp_path / "cpu", use_cpu=True)
    got = trained(model := with_lora(**NO_DROPOUT), batches, tmp_path, bf16=bf16)
    assert got == pytest.approx(want, rel=tolerance)
    base = AutoModelForCausalLM.from_pretrained(GPT, device_map="ocl")
    loaded = peft.PeftModel.from_pretrained(base, tmp_path / "checkpoint-4")
    assert_close(loaded.state_dict(), model.state_dict(), rtol=0, atol=0)


def test_trainer_resumes_with_dropout(batches, tmp_path):
    whole = trained(with_lora(), batches, tmp_path, bf16=True)
    assert trained(with_lora(), batches, tmp_path, f"{tmp_path}/checkpoint-2", bf16=True) == whole


def test_accelerate(batches):
    def losses(accelerator):
        model = with_lora(**NO_DROPOUT)
        given = model, torch.optim.SGD(model.parameters(), 0.1), DataLoader(batches, 4)
        model, optimizer, loader = accelerator.prepare(*given)
        for batch in loader:
            accelerator.backward(loss := model(**batch).loss)
            optimizer.step()
            yield loss.detach()
        accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)

    got, want = ([*losses(accelerate.Accelerator(cpu=x))] for x in (False, True))
    assert got[0].is_ocl
    assert_close(got, want, **CLOSE)


class Tuned(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.model, self.losses = with_lora(**NO_DROPOUT), []

    def training_step(self, batch):
        self.losses.append((loss := self.model(**batch).loss).detach())
        return loss

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 2e-3)


def test_lightning_and_fabric(batches, tmp_path):
    modules = {name: Tuned() for name in ("ocl", "cpu")}
    for name, module in modules.items():
        trainer = lightning.Trainer(accelerator=name, max_epochs=1, default_root_dir=tmp_path)
        trainer.fit(module, DataLoader(batches, 2))
    fabric, third = lightning.Fabric(accelerator="ocl"), Tuned()
    wrapped, optimizer = fabric.setup(third, third.configure_optimizers())
    for batch in fabric.setup_dataloaders(DataLoader(batches, 2)):
        optimizer.zero_grad()
        fabric.backward(wrapped.training_step(batch))
        optimizer.step()
    for module in (modules["ocl"], third):
        assert module.losses[0].is_ocl
        assert_close(module.losses, modules["cpu"].losses, **CLOSE)


def test_safetensors():
    path = hf_hub_download(SENTENCES, "model.safetensors")
    got, want = (safetensors.torch.load_file(path, device) for device in ("ocl", "cpu"))
    assert all(x.is_ocl for x in got.values())
    assert_close(got, want, rtol=0, atol=0, check_device=False)


def test_a_text_pipeline():
    ours, theirs = (pipeline("text-classification", SENTIMENT, device=x) for x in (None, "cpu"))
    assert ours.device.type == "ocl"
    assert ours(TEXTS) == [pytest.approx(x, abs=1e-4) for x in theirs(TEXTS)]


def test_whisper_with_its_features_on_the_device():
    sound = (torch.arange(32_000) ** 1.3 / 900).sin().numpy()
    extract = transformers.WhisperFeatureExtractor.from_pretrained(SPEECH)
    model = transformers.WhisperForConditionalGeneration.from_pretrained(SPEECH)

    def logits(device):
        features = extract(sound, sampling_rate=16_000, device=device, return_tensors="pt")
        start = torch.tensor([[model.config.decoder_start_token_id]], device=device)
        return model.to(device)(features.input_features.to(device), decoder_input_ids=start).logits

    assert_close(logits("ocl"), logits("cpu"), **CLOSE)


def test_sentence_transformers():
    ours, theirs = (
        sentence_transformers.SentenceTransformer(SENTENCES, device=x) for x in (None, "cpu")
    )
    assert ours.device.type == "ocl"
    assert_close(ours.encode(TEXTS), theirs.encode(TEXTS), **CLOSE)


def test_diffusers():
    theirs = diffusers.DDIMPipeline.from_pretrained(DIFFUSION)
    got, want = (
        x(generator=torch.Generator().manual_seed(0), num_inference_steps=3, output_type="np")
        for x in (copy.deepcopy(theirs).to("ocl"), theirs)
    )
    assert_close(got.images, want.images, **CLOSE)


AS_TRITON = """
    import torch, backend_bridge, ocl_dsl
    from torch.testing import assert_close

    ocl_dsl.triton_compat.install()
    torch.manual_seed(0)
"""


def test_liger_trains_a_llama_and_its_norms_fill_the_device(tmp_path):
    job = """
    import liger_kernel.triton
    from unittest import mock
    from liger_kernel.transformers import LigerDyT, apply_liger_kernel_to_llama
    from ocl_dsl.runtime.jit.launcher import Kernel
    from transformers import AutoModelForCausalLM

    def gradient(device):
        name = "HuggingFaceTB/SmolLM2-135M-Instruct"
        model = AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32).train().to(device)
        tokens = torch.arange(100, 140, device=device)[None]
        (loss := model(tokens, labels=tokens).loss).backward()
        return loss.cpu(), model.model.layers[0].input_layernorm.weight.grad.cpu()

    want = gradient("cpu")
    apply_liger_kernel_to_llama()
    with mock.patch.object(Kernel, "call", autospec=True, side_effect=Kernel.call) as launch:
        assert_close(gradient("ocl"), want, rtol=1e-3, atol=1e-3)
    grids = {x.args[0].__name__: x.args[1] for x in launch.call_args_list}
    assert grids["_rms_norm_backward_kernel"][0] >= ocl_dsl.devices()[0].target.machine.cores * 2

    layer, x = LigerDyT(40).ocl(), torch.randn(9, 40).ocl()
    layer(x).sum().backward()
    assert_close(layer.gamma.grad, (layer.alpha * x).tanh().sum(0))
    """
    run_python(tmp_path, AS_TRITON + job)


def test_flash_linear_attentions_language_model(tmp_path):
    job = """
    from fla.models import GLAConfig, GLAForCausalLM

    sizes = dict(hidden_size=64, num_hidden_layers=1, num_heads=2, vocab_size=100)
    model = GLAForCausalLM(GLAConfig(fuse_linear_cross_entropy=False, **sizes)).ocl()
    tokens = torch.randint(100, (2, 20)).ocl()
    out = model(tokens, labels=tokens)
    logits, targets = out.logits[:, :-1].cpu().mT, tokens[:, 1:].cpu()
    assert_close(out.loss.cpu(), torch.nn.functional.cross_entropy(logits, targets))
    out.loss.backward()
    assert all(x.grad.isfinite().all() and x.grad.any() for x in model.parameters())
    """
    run_python(tmp_path, AS_TRITON + job, OCL_DSL_TUNE="off")

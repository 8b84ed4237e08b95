"""What the import does to a program, and how it fails."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support import run_python

CPU_PROGRAM = """
    import multiprocessing, pickle, sys
    import torch
    from torch.utils.data import DataLoader

    def train():
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.Dropout(), torch.nn.GRU(4, 2))
        optimizer = torch.optim.Adam(model.parameters())
        order = torch.Generator().manual_seed(1)
        for x in DataLoader(torch.randn(8, 3), 4, shuffle=True, generator=order):
            with torch.random.fork_rng(), torch.autocast("cpu"):
                model[0](x).sum().backward()
            torch.utils.checkpoint.checkpoint(model, x, use_reentrant=False)[0].sum().backward()
            optimizer.step()
        print(model[0].weight, type(order), pickle.loads(pickle.dumps(order)).initial_seed())

    script = getattr(torch.jit, "script", lambda x: x)  # torch 2.16 has no TorchScript.

    @script
    def scripted(x: torch.Tensor, generator: torch.Generator):
        return x.to("cpu").normal_(generator=generator)

    script(torch.nn.MultiheadAttention(4, 2))
    train()
    print(scripted(torch.ones(2), torch.Generator()), torch.UntypedStorage([1, 2]).resize_(1))
    print(torch.nn.DataParallel(torch.nn.ReLU())(torch.ones(2)))
    print(isinstance(torch.default_generator, torch.Generator), flush=True)
    if sys.platform == "linux":
        child = multiprocessing.get_context("fork").Process(target=train)
        child.start()
        child.join()
        print(child.exitcode)
"""


def test_a_cpu_program_prints_the_same_after_the_import(tmp_path):
    before = run_python(tmp_path, CPU_PROGRAM, OMP_NUM_THREADS="1").stdout
    bridged = "\n    import backend_bridge" + CPU_PROGRAM
    assert run_python(tmp_path, bridged, OMP_NUM_THREADS="1").stdout == before


def test_libraries_run_as_before_and_their_import_starts_no_driver(tmp_path):
    source = """
        import contextlib, multiprocessing
        import torch, backend_bridge
        from torch._subclasses import FakeTensorMode
        from torch.nn.attention import flex_attention
        from transformers import BertConfig, Trainer, TrainingArguments
        from transformers import BertForSequenceClassification as Bert

        if "fork" in multiprocessing.get_all_start_methods():
            child = multiprocessing.get_context("fork").Process(target=torch.ones(1).ocl)
            child.start()
            child.join()
            assert child.exitcode == 0

        assert FakeTensorMode().avoid_device_init != torch.cuda.is_available()
        mask = flex_attention.create_block_mask(lambda b, h, q, k: q >= k, 1, 1, 4, 4)
        assert mask.kv_indices.is_cpu

        sizes = dict(hidden_size=4, num_attention_heads=1, intermediate_size=4)
        sizes |= dict(hidden_dropout_prob=0, attention_probs_dropout_prob=0)
        data = [{"input_ids": torch.arange(4), "labels": 1}] * 2

        def loss(**options):
            torch.manual_seed(0)
            model = Bert(BertConfig(vocab_size=4, num_hidden_layers=1, **sizes))
            arguments = TrainingArguments(".", max_steps=2, report_to=[], **options)
            assert arguments.device.type == ("cpu" if options else "ocl")
            return Trainer(model, arguments, train_dataset=data).train().training_loss

        with contextlib.chdir(FOLDER):
            assert abs(loss() - loss(use_cpu=True)) < 1e-5
            assert Bert.from_pretrained("checkpoint-2", device_map="auto").device.type == "ocl"
    """
    run_python(tmp_path, source.replace("FOLDER", repr(str(tmp_path))), HF_HUB_OFFLINE="1")


def test_where_no_driver_is_installed_there_is_no_accelerator(tmp_path):
    source = """
        import sys, pyopencl, torch
        pyopencl.get_platforms, sys.modules["pocl_binary_distribution"] = list, None
        import backend_bridge

        assert torch.accelerator.current_accelerator() is None
        assert torch.get_device_module() is torch.cpu
    """
    run_python(tmp_path, source)


def test_without_a_device_first_use_says_what_to_install(tmp_path):
    source = """
        import pyopencl, pytest, torch
        pyopencl.get_platforms = list
        import backend_bridge

        assert (torch.ocl.is_available(), torch.ocl.device_count()) == (False, 0)
        assert not torch.accelerator.is_available()
        torch.manual_seed(0)
        torch.ones(2, requires_grad=True).sum().backward()
        for use in (lambda: torch.ones(2, device="ocl"), torch.ones(2).ocl, torch.ocl.init):
            with pytest.raises(Exception, match="(?is)no OpenCL device.*install"):
                use()
    """
    run_python(tmp_path, source)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("torch.utils.rename_privateuse1_backend('npu')", "'npu' holds it"),
        ("del torch._C._from_dlpack", "needs torch._C._from_dlpack"),
    ],
)
def test_an_unsuitable_torch_is_named(tmp_path, change, message):
    source = f"""
        import pytest, torch, ocl_dsl
        {change}
        with pytest.raises(ocl_dsl.OclDslError, match={message!r}):
            import backend_bridge
    """
    run_python(tmp_path, source)


def import_with(tmp_path, compiler):
    """Which executor a new process gets, and whether it says that it builds one."""
    source = """
        import torch, backend_bridge
        assert torch.arange(2).ocl().tolist() == [0, 1]
        print(torch.ocl.executor())
    """
    result = run_python(tmp_path, source, OCL_DSL_GUARD="1", CXX=compiler)
    return result.stdout.strip(), "building the native executor" in result.stderr


def test_these_tests_have_the_executor_that_they_were_asked_for(has_executor, pytestconfig):
    can_build = os.name != "nt" and bool(shutil.which(os.environ.get("CXX", "c++")))
    assert has_executor == (can_build and not pytestconfig.getoption("no_executor"))


@pytest.mark.parametrize("compiler", ["no-such-compiler", "false", "true", "'unbalanced"])
def test_the_import_survives_any_compiler(tmp_path, empty_cache, compiler):
    assert import_with(tmp_path, compiler)[0] == "python"


def test_the_executor_is_built_once_and_a_damaged_one_is_not_loaded(tmp_path, empty_cache):
    if not shutil.which("c++"):
        pytest.skip("there is no C++ compiler")
    folders = [tmp_path / name for name in "ab"]
    with ThreadPoolExecutor(2) as threads:
        both = threads.map(lambda x: x.mkdir() or import_with(x, "c++"), folders)
    assert sorted(both) == [("native", False), ("native", True)]
    assert import_with(tmp_path, "false") == ("native", False)
    (library,) = empty_cache.glob("native/*/*.so")
    library.write_bytes(library.read_bytes()[:5000])
    assert import_with(tmp_path, "false")[0] == "python"

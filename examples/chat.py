"""Chats with a Hugging Face model. It needs transformers, and bitsandbytes for `--bits`."""

import argparse

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, TextStreamer

import backend_bridge  # noqa: F401

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def load(name, bits=16, device="ocl", dtype=torch.bfloat16):
    options = {"dtype": dtype, "device_map": device}
    if bits < 16:
        options["quantization_config"] = BitsAndBytesConfig(
            load_in_4bit=bits == 4,
            load_in_8bit=bits == 8,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_compute_dtype=dtype,
        )
    return AutoModelForCausalLM.from_pretrained(name, **options), AutoTokenizer.from_pretrained(
        name
    )


def questions():
    try:
        while True:
            if question := input("> ").strip():
                yield question
    except (EOFError, KeyboardInterrupt):
        print()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--bits", type=int, choices=[4, 8, 16], default=16, help="of each weight")
    parser.add_argument("--tokens", type=int, default=256, help="the longest answer")
    chosen = parser.parse_args()
    (model, tokenizer), messages = load(chosen.model, chosen.bits), []
    streamer = TextStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True)
    for question in questions():
        messages.append({"role": "user", "content": question})
        prompt = tokenizer.apply_chat_template(
            messages, add_generation_prompt=True, return_tensors="pt", return_dict=True
        ).to("ocl")
        tokens = model.generate(**prompt, max_new_tokens=chosen.tokens, streamer=streamer)
        answer = tokenizer.decode(tokens[0, prompt.input_ids.shape[1] :], skip_special_tokens=True)
        messages.append({"role": "assistant", "content": answer})


if __name__ == "__main__":
    main()

"""Trains a LoRA on a text file. It needs transformers, peft and bitsandbytes."""

import argparse
from pathlib import Path

import bitsandbytes as bnb
import torch
from peft import LoraConfig, get_peft_model

from examples.chat import MODEL, load


def train(model, tokens, steps, length, batch):
    """Yields each step's loss. The passages are the same on any device."""
    optimizer = bnb.optim.AdamW8bit([x for x in model.parameters() if x.requires_grad], lr=1e-3)
    passages, generator = tokens.unfold(0, length, 1), torch.Generator().manual_seed(0)
    for _ in range(steps):
        chosen = torch.randint(len(passages), (batch,), generator=generator)
        inputs = passages[chosen].to(model.device)
        loss = model(inputs, labels=inputs).loss
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        yield loss.item()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a UTF-8 file")
    parser.add_argument("--model", default=MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--bits", type=int, choices=[4, 8, 16], default=4, help="of each weight")
    parser.add_argument("--device", default="ocl")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--length", type=int, default=64, help="tokens in a passage")
    parser.add_argument("--batch", type=int, default=2, help="passages in a step")
    parser.add_argument("--output", type=Path, help="a new folder for the adapter")
    chosen = parser.parse_args()
    try:
        text = chosen.text.read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        parser.error(f"{chosen.text} cannot be read as UTF-8 text: {error}")
    if chosen.output and chosen.output.exists():
        parser.error(f"{chosen.output} exists already")
    model, tokenizer = load(chosen.model, chosen.bits, chosen.device, torch.float32)
    tokens = tokenizer(text, return_tensors="pt", verbose=False).input_ids[0]
    if len(tokens) < chosen.length:
        parser.error(f"{chosen.text} has {len(tokens)} tokens, and --length is {chosen.length}")
    torch.manual_seed(0)
    model = get_peft_model(model, LoraConfig(r=8, target_modules="all-linear")).train()
    for step, loss in enumerate(train(model, tokens, chosen.steps, chosen.length, chosen.batch), 1):
        print(f"step {step}: loss {loss:.4f}")
    if chosen.output:
        model.save_pretrained(chosen.output)


if __name__ == "__main__":
    main()

"""The encoder in PyTorch, in half precision. The job is the one of the same name in with_search.js.

No text is padded, so attention gets no mask, and PyTorch is free to choose its fastest kernel.
"""

import json
import os
import random
from collections.abc import Callable
from functools import partial
from pathlib import Path
from time import perf_counter as now

import numpy as np
import torch
import torch.nn.functional as F
from peer import Answer, Array, Job, Round, check, each

# From a batch's token ids to its embeddings: on the GPU, and on the host.
Model = Callable[[torch.Tensor], torch.Tensor]
Encode = Callable[[Array], Array]

FOLDER = Path(os.environ["BENCH_FOLDER"])


def pooled(x: torch.Tensor) -> torch.Tensor:
    return F.normalize(x.mean(dim=1, dtype=torch.float32))


def lean_model() -> Model:
    """With no modules, one product for queries, keys and values, and scaled_dot_product_attention."""
    from safetensors.torch import load_file

    config = json.loads((FOLDER / "bert/config.json").read_text())
    tensors = {name: tensor.cuda().half() for name, tensor in load_file(FOLDER / "bert/model.safetensors").items()}
    width, heads = config["hidden_size"], config["num_attention_heads"]

    def stacked(*names: str) -> dict[str, torch.Tensor]:
        return {part: torch.cat([tensors[f"{name}.{part}"] for name in names]) for part in ("weight", "bias")}

    def linear(*names: str) -> Model:
        return partial(F.linear, **stacked(*names))

    def norm(name: str) -> Model:
        weight, bias = stacked(f"{name}.LayerNorm").values()
        return partial(F.layer_norm, normalized_shape=(width,), weight=weight, bias=bias, eps=config["layer_norm_eps"])

    layers = [
        (
            linear(*(f"{at}.attention.self.{part}" for part in ("query", "key", "value"))),
            linear(f"{at}.attention.output.dense"),
            norm(f"{at}.attention.output"),
            linear(f"{at}.intermediate.dense"),
            linear(f"{at}.output.dense"),
            norm(f"{at}.output"),
        )
        for at in (f"encoder.layer.{index}" for index in range(config["num_hidden_layers"]))
    ]
    words, first_norm = tensors["embeddings.word_embeddings.weight"], norm("embeddings")
    positions = tensors["embeddings.position_embeddings.weight"] + tensors["embeddings.token_type_embeddings.weight"][0]

    def model(ids: torch.Tensor) -> torch.Tensor:
        texts, tokens = ids.shape
        x = first_norm(F.embedding(ids, words) + positions[:tokens])
        for qkv, mix, mix_norm, up, down, down_norm in layers:
            query, key, value = qkv(x).view(texts, tokens, 3, heads, -1).permute(2, 0, 3, 1, 4)
            context = F.scaled_dot_product_attention(query, key, value).transpose(1, 2).reshape(x.shape)
            x = mix_norm(x + mix(context))
            x = down_norm(x + down(F.gelu(up(x))))
        return pooled(x)

    return model


def transformers_model() -> Model:
    """What sentence-transformers runs."""
    from transformers import BertModel

    bert = BertModel.from_pretrained(FOLDER / "bert", add_pooling_layer=False).cuda().half().eval()
    return lambda ids: pooled(bert(ids).last_hidden_state)


def plain(model: Model, example: Array) -> Encode:
    return lambda ids: model(torch.from_numpy(ids).to("cuda", non_blocking=True)).cpu().numpy()


def captured(model: Model, example: Array) -> Encode:
    """One graph has the model, and the copies from and to pinned memory."""
    source, graph, stream = torch.from_numpy(example).pin_memory(), torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            target = model(source.cuda()).cpu().pin_memory()
    with torch.cuda.graph(graph):
        target.copy_(model(source.to("cuda", non_blocking=True)), non_blocking=True)
    ids_in, embeddings_out, wait = source.numpy(), target.numpy(), torch.cuda.current_stream().synchronize

    def encode(ids: Array, weights: Model = model) -> Array:  # The graph needs the weights kept from the collector.
        ids_in[:] = ids
        graph.replay()
        wait()
        return embeddings_out.copy()

    return encode


def encoder(load: Callable[[], Model], wrap: Callable[[Model, Array], Encode], index: int) -> Round:
    task = json.loads((FOLDER / f"encoder-{index}.json").read_text())
    shape = (task["calls"], task["texts"], len(task["ids"]))
    encode = wrap(load(), np.zeros(shape[1:], dtype=np.int64))

    def run() -> Answer:
        batches, known = np.random.default_rng().integers(task["words"], size=shape), random.randrange(task["texts"])
        batches[-1, known] = task["ids"]
        seconds, embeddings = [], encode(batches[0])
        for batch in batches:
            start = now()
            embeddings = encode(batch)
            seconds.append(now() - start)
        check(embeddings[known] @ task["embedding"] >= 0.9999)
        return each(seconds)

    return run


ENCODER_JOBS: dict[str, Job] = {
    "encoder": partial(encoder, lean_model, plain),
    "encoder-graph": partial(encoder, lean_model, captured),
    "encoder-transformers": partial(encoder, transformers_model, plain),
}

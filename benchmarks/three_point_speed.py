"""Inference on simulated heads: the default model against the paper's network and tiling."""

import time
from collections.abc import Callable
from dataclasses import replace

import typer

import recon
from accel_study import infer, load_model
from accel_study.networks.devices import place
from accel_study.three_point.paper_network import BLOCK, PaperDesign
from accel_study.three_point.prediction import predict
from accel_study.three_point.recipe import ThreePointRecipe
from recon.simulation import TEST_SEEDS, Protocol, simulate_subject


def seconds(work: Callable[..., object], *args: object, **keywords: object) -> float:
    start = time.perf_counter()
    work(*args, **keywords)
    return time.perf_counter() - start


def main(matrix: int = 320, device: str = "cpu", whole: bool = False) -> None:
    """Without --whole the paper's network runs on one row of its equal blocks, scaled up.

    Our time depends on the vessels and on the noise, so it is taken at 1× and at 6×.
    """
    scan = simulate_subject(TEST_SEEDS[0], Protocol(matrix=matrix)).scan
    results = list(recon.reconstruct_accelerations(scan, [1, 6]))
    full, fast = (result.three_point_input[0] for result in results)  # type: ignore[index]
    model = load_model("default", device)
    print(f"infer at 1×, first call, with the angiogram: {seconds(infer, results[0], model):.2f} s")

    network = place(PaperDesign().build(), model.device).eval()
    paper = replace(model, network=network, recipe=ThreePointRecipe(network=PaperDesign()))
    part = full if whole else full[:, :BLOCK, :BLOCK]
    for name, mixed in (("bfloat16", True), ("float32", False)):
        predict(full[:, :BLOCK, :BLOCK, :BLOCK], paper, mixed_precision=mixed)
        theirs = seconds(predict, part, paper, mixed_precision=mixed)
        theirs *= full.size / part.size
        print(f"{name}, paper: {theirs:.1f} s")
        for accel, encodes in ((1, full), (6, fast)):
            ours = seconds(predict, encodes, model, mixed_precision=mixed)
            print(f"{name}, default at {accel}×: {ours:.2f} s, {theirs / ours:.1f}× faster")


if __name__ == "__main__":
    typer.run(main)

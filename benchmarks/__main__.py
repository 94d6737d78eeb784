import argparse
import importlib
import os

CPU = (
    "discriminants",
    "dipz",
    "association",
    "pileup_job",
    "layouts",
    "taggers",
    "flat_map",
    "search",
    "own_analysis",
    "commands",
    "scaling",
    "datasets",
    "gpu_host",
)
GPU = ("gpu_job", "gpu_kernels")

parser = argparse.ArgumentParser(
    prog="python -m benchmarks", description="Print Markdown tables of speeds."
)
parser.add_argument(
    "sections", nargs="*", help=f"any of {', '.join(CPU + GPU)}; by default all for the CPU"
)
parser.add_argument("--gpu", action="store_true", help="run the sections that need a GPU")

if __name__ == "__main__":
    arguments = parser.parse_args()
    sections = arguments.sections or (GPU if arguments.gpu else CPU)
    # Set before NumPy and PyTorch load, so that every peer has one core, as we do.
    for name in ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ[name] = "1"
    from benchmarks.harness import machine

    print(machine(), flush=True)
    for section in sections:
        print(
            f"\n## {section}\n\n| Work | jetsieve | Peer | Its speed | Ratio "
            "|\n|---|---|---|---|---|"
        )
        for row in importlib.import_module(f"benchmarks.{section}").rows():
            print("| " + " | ".join([*row, "", "", ""][:5]) + " |", flush=True)

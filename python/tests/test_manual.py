import doctest
import importlib
import pkgutil

import chainrt


def test_the_docstrings_and_the_manual_are_true():
    names = ["chainrt", *(it.name for it in pkgutil.iter_modules(chainrt.__path__, "chainrt."))]
    results = [doctest.testmod(importlib.import_module(name)) for name in names]
    results += [doctest.testfile(f"docs/{page}.md", module_relative=False) for page in ("python", "gradients")]
    assert sum(it.failed for it in results) == 0 and all(it.attempted for it in results[-2:])


def test_the_classifier_learns(python):
    assert float(python("python/examples/train_classifier.py").split()[1]) > 0.95


def test_a_program_scales_out_on_ray(python):
    assert python("python/examples/batch_on_ray.py").endswith("2000 images in 20 shards; the same as here: True\n")

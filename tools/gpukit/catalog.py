"""Draws and compiles the programs that the parts share, each when it is first asked for."""

from __future__ import annotations

from dataclasses import replace

from .agreement import TOLERANCES
from .backends.cost import Cost
from .backends.text import TextBuilder
from .dialect import Module
from .host import Host
from .large_cases import LARGE_CASES
from .program import Program, Source, parameter
from .workloads import WORKLOADS, draw_model, input_stream


class Catalog:
    """Several threads may use a catalog. Two that ask for one program at the same time each compile their own."""

    def __init__(self, host: Host) -> None:
        self._host = host
        self._cases: dict[tuple[str, bool], Program] = {}
        self._workloads: dict[tuple[str, int], tuple[Program, Cost]] = {}
        self.workload_keys = [(name, batch) for name in WORKLOADS for batch in host.settings.batches]

    def large_case(self, name: str, shrunk: bool = False) -> Program:
        settings = replace(self._host.settings, is_small=True) if shrunk else self._host.settings
        key = (name, settings.is_small)
        if key not in self._cases:
            self._cases[key] = Program.compile(self._host, LARGE_CASES[name].source(settings))
        return self._cases[key]

    def workload(self, name: str, batch: int) -> Program:
        return self._compile_workload(name, batch)[0]

    def cost(self, name: str, batch: int) -> Cost:
        return self._compile_workload(name, batch)[1]

    def _compile_workload(self, name: str, batch: int) -> tuple[Program, Cost]:
        if (name, batch) not in self._workloads:
            model = draw_model(name, self._host.settings)
            stream = input_stream(name, batch, self._host.settings)
            first = model.draw_inputs(stream, batch)
            second = model.draw_inputs(stream, batch)
            cost = Cost.of(model, first)
            body = TextBuilder(Module())
            source = Source(
                body,
                inputs=list(zip(first, second, strict=True)),
                result=model.forward(body, *(parameter(index, array) for index, array in enumerate(first))),
                tolerance=TOLERANCES["f32"],
                has_f32_products=cost.flops > 0,
            )
            self._workloads[name, batch] = (Program.compile(self._host, source), cost)
        return self._workloads[name, batch]

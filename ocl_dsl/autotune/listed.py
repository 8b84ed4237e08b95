"""A list of `Config`s as Triton's `autotune` takes it, with its hooks and pruning."""

from collections.abc import Mapping, Sequence
from typing import Any

from ocl_dsl.autotune.space import Config, Values
from ocl_dsl.errors import ArgumentError

_TRITON_DEFAULTS = {"num_warps": 4, "num_stages": 3, "num_ctas": 1, "maxnreg": None}
_PRUNING = ("early_config_prune", "perf_model", "top_k")


class ListedConfigs:
    def __init__(
        self, configs: Sequence[Config], parameters: Sequence[str], prune_by: Mapping[str, Any]
    ) -> None:
        if unknown := prune_by.keys() - _PRUNING:
            raise ArgumentError(f"prune_configs_by takes {', '.join(_PRUNING)}, not {min(unknown)}")
        self.configs, self._parameters, self._prune_by = list(configs), parameters, prune_by
        self._all = [self.values(config) for config in configs]
        self._made: list[tuple[Values, Config]] = list(zip(self._all, configs, strict=True))

    def values(self, config: Config) -> Values:
        hints = {
            name: getattr(config, name) or default
            for name, default in _TRITON_DEFAULTS.items()
            if name in self._parameters
        }
        return hints | config.all_kwargs()

    def config(self, values: Values) -> Config:
        for known, config in self._made:
            if known is values:
                return config
        kwargs = {name: value for name, value in values.items() if name != "num_warps"}
        made = (config for known, config in self._made if known == values)
        return next(made, None) or Config(kwargs, values.get("num_warps"))

    def pruned(self, arguments: Mapping[str, Any]) -> list[Values]:
        """Triton tells positional arguments from keywords; here a pruner gets all as both."""
        early, model, top_k = map(self._prune_by.get, _PRUNING)
        if not early and not model:
            return self._all
        configs = self.configs
        if early:
            configs = list(early(list(configs), dict(arguments), **arguments))
        if not configs:
            raise ArgumentError("early_config_prune left no configuration for these arguments")
        count = max(int(len(self.configs) * top_k), 1) if isinstance(top_k, float) else top_k
        if model and count and len(configs) > count:
            hints = {name: x for name, x in _TRITON_DEFAULTS.items() if x}

            def estimate(config: Config) -> Any:
                chosen = {name: getattr(config, name) or x for name, x in hints.items()}
                return model(**{**arguments, **chosen, **config.kwargs})

            configs = sorted(configs, key=estimate)[:count]
        pruned = [self.values(config) for config in configs]
        self._made += [pair for pair in zip(pruned, configs, strict=True) if pair not in self._made]
        return pruned

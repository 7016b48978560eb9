"""Merges `defaults`, a suite and rules into one cell's Settings."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from itertools import chain
from typing import Any, NamedTuple, TypeVar

from msgspec import structs

from orchestrator.errors import InputError, Place, Problem
from orchestrator.plan.cell import Base, Dependencies, EnvChange, Facts, Kubernetes, Retry, Settings, Slurm, Source
from orchestrator.plan.matrix.vocabulary import Vocabulary
from orchestrator.plan.settings import kubernetes, slurm_options, templates, values
from orchestrator.spec import model
from orchestrator.spec.types import Text
from orchestrator.spec.units import parse_duration, parse_size

T = TypeVar("T")

KEYS = Settings.__struct_fields__
#: For these keys every layer counts, and for the rest only the last.
_COMBINED = (
    "env",
    "install_env",
    "retry",
    "slurm",
    "kubernetes",
    "docker",
    "pass_env",
    "apt",
    "conda",
    "pip",
    "dependencies",
    "mounts",
)
_SCALARS: dict[str, Callable[[str], Any]] = {
    "gpus": values.gpus,
    "cpus": values.cpus,
    "ranks": values.ranks,
    "nodes": values.nodes,
    "join_timeout": parse_duration,
    "workers": values.ranks,
    "test_timeout": parse_duration,
    "min_tests": values.count,
    "split": values.split,
    "memory": parse_size,
    "shm": parse_size,
    "timeout": parse_duration,
    "workdir": values.workdir,
}
_DEFAULTS = Settings()
_CACHE_LIMIT = 10 << 30


class Written(NamedTuple):
    """A setting as one layer gives it."""

    value: Any
    place: Place


def written_in(layers: Iterable[model.Layer]) -> dict[str, list[Written]]:
    """For each key, the values that count, in order."""
    found: dict[str, list[Written]] = {}
    for layer in layers:
        for key, place in layer.places.items():
            if key in KEYS:
                earlier = found.get(key, []) if key in _COMBINED else []
                found[key] = [*earlier, Written(getattr(layer, key), place)]
    return found


def layer_mistakes(layer: model.Layer, vocabulary: Vocabulary) -> list[Problem]:
    """The mistakes in one layer's settings. Values that hold templates are checked again for each cell."""
    converter = _Converter(vocabulary, unfilled=True)
    for key, [written] in written_in([layer]).items():
        if key != "retry":
            converter.problems += templates.template_mistakes(written.value, key, written.place, vocabulary)
        converter.convert(key, [written.value])
    return converter.problems


def _refuse_workers_with_ranks(given: dict[str, list[Written]]) -> None:
    if all(key in given and given[key][-1].value for key in ("workers", "ranks")):
        text = "workers: cannot go with `ranks`, which must run the same tests in step; set one of them to null here"
        raise InputError(Problem(text, given["workers"][-1].place))


def _not_on_several_nodes(settings: Settings) -> str | None:
    if settings.launcher == "mpi":
        return "`launcher: mpi`, whose mpirun reaches only one machine; set `launcher: env` here"
    if settings.workers:
        return "`workers`, since the nodes must run the same tests in step; set `workers: null` here"
    if settings.network == "none":
        return "`network: none`, since the nodes must reach each other; set `network: bridge` here"
    if settings.docker.get("network_disabled") or "none" in map(settings.docker.get, ("network_mode", "network")):
        return "`docker` options that take the network away, since the nodes must reach each other; remove them here"
    if settings.gpus != "all" and 0 < settings.gpus < 1:
        return f"`gpus: {settings.gpus:g}`, since each node needs whole GPUs of its own; set `gpus: 1` here"
    return None


class Merged:
    """The settings of all cells that have the same layers. Only keys with templates differ among them."""

    def __init__(self, layers: Sequence[model.Layer], vocabulary: Vocabulary, *, on_cpu: bool) -> None:
        self._vocabulary = vocabulary
        given = written_in(layers)
        _refuse_workers_with_ranks(given)
        self._place_of_nodes = given["nodes"][-1].place if "nodes" in given else None
        self._written = {key: [each.value for each in written] for key, written in given.items()}
        if on_cpu:
            self._written["gpus"] = [Text("0")]
        used = {key: templates.facts_in(value, vocabulary) for key, value in self._written.items() if key != "retry"}
        self._names = {key: tuple(set(names)) for key, names in used.items() if names}
        self._fixed = Settings(**{key: self._value(key, {}) for key in self._written if key not in self._names})
        self._filled: dict[tuple[Any, ...], Any] = {}

    def settings(self, facts: Facts) -> Settings:
        settings = self._fixed
        if self._names:
            settings = structs.replace(settings, **{key: self.value(key, facts) for key in self._names})
        if settings.node_count > 1 and (conflict := _not_on_several_nodes(settings)):
            raise InputError(Problem(f"nodes: cannot go with {conflict}", self._place_of_nodes))
        return settings

    def value(self, key: str, facts: Facts) -> Any:
        if key not in self._names:
            return getattr(self._fixed, key)
        same = (key, *map(facts.get, self._names[key]))
        if same not in self._filled:
            self._filled[same] = self._value(key, facts)
        return self._filled[same]

    def _value(self, key: str, facts: Facts) -> Any:
        written = self._written[key]
        converter = _Converter(self._vocabulary)
        value = converter.convert(
            key, written if key == "retry" else templates.fill(written, key, facts, self._vocabulary)
        )
        if converter.problems:
            raise InputError(*converter.problems)
        return value


class _Converter:
    def __init__(self, vocabulary: Vocabulary, *, unfilled: bool = False) -> None:
        self.docker_option_mistake = vocabulary.docker_option_mistake
        self.unfilled = unfilled
        self.problems: list[Problem] = []
        self.key = ""

    def parse(self, parser: Callable[[str], T], text: Text) -> T | None:
        if self.unfilled and self.key not in ("retry", "pass_env") and templates.has_template(text):
            return None
        try:
            return parser(text)
        except ValueError as error:
            self.problems.append(Problem(f"{self.key}: {error}", text.place))
            return None

    def each(self, parser: Callable[[str], T], texts: Iterable[Text]) -> tuple[T, ...]:
        parsed = [self.parse(parser, text) for text in texts]
        return tuple(value for value in parsed if value is not None)

    def convert(self, key: str, layers: Sequence[Any]) -> Any:
        self.key = key
        last = layers[-1]
        if last is None:
            return getattr(_DEFAULTS, key)
        if key in _SCALARS:
            return self.parse(_SCALARS[key], last)
        match key:
            case "run" | "install" | "prepare" | "canary":
                return self.each(values.not_blank, last)
            case "artifacts" | "runner":
                return self.words(last)
            case "cache":
                return self.cache(last)
            case "install_from":
                return self.each(values.project_glob, last)
            case "apt":
                names = " ".join(chain.from_iterable(layers)).split()
                return tuple(dict.fromkeys(names))
            case "conda" | "pip":
                return tuple(dict.fromkeys(line for layer in layers for line in self.words(layer)))
            case "dependencies":
                return self.dependencies(layers)
            case "pass_env":
                return tuple(dict.fromkeys(name for layer in layers for name in self.each(values.variable, layer)))
            case "mounts":
                mounts = (mount for layer in layers for mount in self.each(values.mount, layer))
                return tuple({mount.path: mount for mount in mounts}.values())
            case "env" | "install_env":
                return self.variables(layers)
            case "image":
                return self.image(last)
            case "source":
                return self.source(last)
            case "retry":
                return self.retry(layers)
            case "slurm":
                return self.slurm(layers)
            case "kubernetes":
                return self.kubernetes(layers)
            case "docker":
                return self.docker(layers)
        return str(last) if isinstance(last, str) else last

    def words(self, texts: Iterable[Text]) -> tuple[str, ...]:
        """An item that is only a fact which the cell lacks is left out."""
        if self.unfilled:
            return self.each(values.not_blank, texts)
        return tuple(str(text) for text in texts if text)

    def variables(self, layers: Iterable[model.Variables]) -> dict[str, EnvChange]:
        changes: dict[str, EnvChange] = {}
        for layer in layers:
            for written, value in layer.items():
                name = self.parse(values.variable, written) or ""
                if isinstance(value, model.WordChange):
                    changes[name] = _with_words(changes.get(name, EnvChange()), value)
                elif isinstance(value, model.Forwarded):
                    changes[name] = EnvChange(forwarded=self.parse(values.variable, value.name))
                else:
                    changes[name] = EnvChange(unset=True) if value is None else EnvChange(value=str(value))
        return changes

    def dependencies(self, layers: Iterable[bool | model.DependenciesEntry | None]) -> Dependencies | None:
        merged = None
        for layer in layers:
            merged = (merged or Dependencies()) if layer else None
            if merged and isinstance(layer, model.DependenciesEntry):
                merged = self.more_dependencies(merged, layer)
        return merged

    def more_dependencies(self, earlier: Dependencies, layer: model.DependenciesEntry) -> Dependencies:
        groups = {*earlier.groups, *self.each(values.package_name, filter(None, layer.groups))}
        extras = {*earlier.extras, *self.each(values.package_name, filter(None, layer.extras))}
        project, lock = earlier.project, earlier.lock
        if "project" in layer.places:
            project = str(layer.project or ".")
        if "lock" in layer.places:
            lock = self.parse(values.lock_file, layer.lock) if layer.lock else None
        return Dependencies(project=project, groups=tuple(sorted(groups)), extras=tuple(sorted(extras)), lock=lock)

    def image(self, image: Text | model.ImageEntry) -> Base:
        if isinstance(image, Text):
            return Base(name=self.parse(values.word, image))
        if (image.name is None) == (image.dockerfile is None):
            self.problems.append(Problem("image: needs either `name` or `dockerfile`", image.place))
        elif image.name is not None:
            for key in ("args", "target", "context"):
                if getattr(image, key):
                    self.problems.append(Problem(f"image: `{key}` needs `dockerfile`, not `name`", image.places[key]))
        return Base(
            name=None if image.name is None else self.parse(values.word, image.name),
            dockerfile=None if image.dockerfile is None else self.parse(values.not_blank, image.dockerfile),
            args=tuple((name, str(value)) for name, value in image.args.items()),
            target=None if image.target is None else self.parse(values.word, image.target),
            context=None if image.context is None else self.parse(values.not_blank, image.context),
            entrypoint=image.entrypoint,
        )

    def cache(self, written: bool | Text) -> int | None:
        if isinstance(written, bool):
            return _CACHE_LIMIT if written else None
        return self.parse(values.cache_limit, written)

    def source(self, source: model.SourceEntry) -> Source:
        root = None if source.root is None else self.parse(values.source_root, source.root)
        return Source(
            root=root or ".",
            path=None if source.path is None else self.parse(values.absolute_path, source.path),
            include=self.each(values.project_path, source.include),
            exclude=self.words(source.exclude),
        )

    def retry(self, layers: Iterable[model.RetryEntry | None]) -> Retry:
        merged: dict[str, Any] = {}
        for layer in layers:
            merged = {} if layer is None else merged | {key: getattr(layer, key, None) for key in layer.places}
        merged = {key: value for key, value in merged.items() if value is not None and key in Retry.__struct_fields__}
        if "wait" in merged:
            merged["wait"] = self.parse(partial(parse_duration, allow_zero=True), merged["wait"])
        patterns = merged.pop("patterns", {})
        pairs = patterns.items() if isinstance(patterns, dict) else [(each.pattern, each.cause) for each in patterns]
        return Retry(**merged, patterns=tuple((self.parse(values.pattern, text) or "", cause) for text, cause in pairs))

    def slurm(self, layers: Iterable[model.SlurmEntry | None]) -> Slurm:
        merged = Slurm()
        for layer in layers:
            if layer is None:
                merged = Slurm()
                continue
            texts = {key: getattr(layer, key) for key in layer.places if key in slurm_options.PARSERS}
            named = {key: self.parse(slurm_options.PARSERS[key], text) if text else None for key, text in texts.items()}
            options = merged.options + self.each(slurm_options.option, filter(None, layer.options))
            merged = structs.replace(merged, **named, options=options)
        return merged

    def kubernetes(self, layers: Iterable[model.KubernetesEntry | None]) -> Kubernetes:
        merged: dict[str, Any] = {}
        for layer in layers:
            if layer is None:
                merged = {}
                continue
            for key, place in layer.places.items():
                value = getattr(layer, key, None)
                if value is None or value == "":
                    merged.pop(key, None)
                elif key == "node_selector":
                    merged[key] = {
                        self.parse(kubernetes.label_name, name) or "": self.each(kubernetes.label_value, allowed)
                        for name, allowed in value.items()
                    }
                elif key == "pod":
                    pod = {str(name): templates.map_texts(part, str) for name, part in value.items()}
                    self.problems += (Problem(f"kubernetes: {text}", place) for text in kubernetes.pod_mistakes(pod))
                    merged[key] = kubernetes.merged(merged.get(key), pod)
                else:
                    merged[key] = self.parse(kubernetes.PARSERS[key], value)
        return Kubernetes(**merged)

    def docker(self, layers: Iterable[dict[Text, Any]]) -> dict[str, Any]:
        options = {key: templates.map_texts(value, str) for layer in layers for key, value in layer.items()}
        for key, value in options.items():
            if mistake := self.docker_option_mistake(key, value):
                self.problems.append(Problem(mistake, key.place))
        return {str(key): value for key, value in options.items() if value is not None}


def _with_words(earlier: EnvChange, change: model.WordChange) -> EnvChange:
    remove = " ".join(change.remove).split()
    append = " ".join(change.append).split()
    return structs.replace(
        earlier,
        remove=tuple(dict.fromkeys((*earlier.remove, *remove))),
        append=(*(word for word in earlier.append if word not in remove), *append),
    )

import ast

from ascendify_quickfixes._optimizations.statements import add_line_before, end_of_receiver, wrap
from ascendify_quickfixes._rewrite import Rewrite, fixes
from ascendify_rules._optimizations.calls import receiver_of
from ascendify_rules._optimizations.loss_scaling import Scaling
from ascendify_rules._optimizations.mixed_precision import FullPrecision

_AUTOCAST_ON_NPU = '''
def autocast_on_npu():
    """Autocast to {dtype} on the NPU. Elsewhere nothing: `enabled=False` would override a caller's autocast."""
    from contextlib import nullcontext

    has_npu = hasattr(torch, "npu") and torch.npu.is_available()
    return torch.autocast("npu", dtype=torch.{dtype}) if has_npu else nullcontext()
'''
_WITH_AUTOCAST = '''
def with_autocast(forward):
    """Runs a model in {dtype} on the NPU and returns float32. Other devices, and a caller's autocast, are kept."""
    if not (hasattr(torch, "npu") and torch.npu.is_available()) or torch.is_autocast_enabled("npu"):
        return forward

    def is_record(value):
        is_namespace = type(value).__name__ in ("SimpleNamespace", "Namespace")
        is_distribution = isinstance(value, torch.distributions.Distribution)
        return is_namespace or is_distribution or hasattr(type(value), "__dataclass_fields__")

    def widen(value):
        if isinstance(value, dict):
            for key in list(value):
                value[key] = widen(value[key])
        elif is_record(value):
            widen(getattr(value, "__dict__", None))
        elif isinstance(value, (tuple, list)):
            return getattr(value, "_make", type(value))([widen(item) for item in value])
        return value.float() if torch.is_tensor(value) and value.dtype == torch.{dtype} else value

    def run(*args, **kwargs):
        with torch.autocast("npu", dtype=torch.{dtype}):
            return widen(forward(*args, **kwargs))

    return run
'''


@fixes(FullPrecision)
def add_autocast(loop: FullPrecision, rewrite: Rewrite) -> str:
    dtype = "bfloat16" if rewrite.file.settings.chip.bf16 else "float16"
    # Edits at one offset keep their order, so the outer ones come first.
    scaler = _make_scaler(loop.scaling, rewrite) if loop.scaling else ""
    for block in loop.blocks:
        _indent_under(f"with {_autocast(dtype, rewrite)}:", block, rewrite)
    for call in loop.widened:
        wrap(call.func, rewrite.helper("with_autocast", _WITH_AUTOCAST.format(dtype=dtype)), rewrite)
    return f"Run the model in {dtype} on the NPU" + (", with a GradScaler" if scaler else "")


def _autocast(dtype: str, rewrite: Rewrite) -> str:
    if rewrite.portable:
        return rewrite.helper("autocast_on_npu", _AUTOCAST_ON_NPU.format(dtype=dtype)) + "()"
    return f"{rewrite.torch}.autocast({rewrite.device}, dtype={rewrite.torch}.{dtype})"


def _indent_under(header: str, block: list[ast.stmt], rewrite: Rewrite) -> None:
    source, unit = rewrite.source, rewrite.file.layout.indent_unit
    start = source.start(block[0])
    rewrite.insert(start, header + rewrite.line_break(block[0]))
    for line in range(source.line_of(start), source.line_of(source.end(block[-1])) + 1):
        text = source.line(line)
        if text.strip():
            rewrite.insert(source.line_starts[line] + len(text) - len(text.lstrip()), unit)
        # No other fix may add a line here in the same pass, as it would lack the new indentation.
        rewrite.insert(source.line_end(line), "")


def _make_scaler(scaling: Scaling, rewrite: Rewrite) -> str:
    stem = f"scaler{scaling.number + 1}" if scaling.number else "scaler"
    source, scaler = rewrite.source, rewrite.preamble.free_name(stem)
    only_on_npu = f", enabled={rewrite.on_npu}" if rewrite.portable else ""
    made = f"{scaler} = {rewrite.torch}.amp.GradScaler({rewrite.device}{only_on_npu})"
    add_line_before(scaling.made_before, made, rewrite)
    optimizers = [rewrite.text_of(receiver_of(step)) for step in scaling.steps]
    for optimizer in optimizers if scaling.unscale_before else ():
        assert scaling.unscale_before is not None
        add_line_before(scaling.unscale_before, f"{scaler}.unscale_({optimizer})", rewrite)
    for backward in scaling.backwards:
        start, end = source.start(backward), end_of_receiver(receiver_of(backward), backward, rewrite)
        has_parentheses = start < source.start(receiver_of(backward))
        rewrite.insert(start, f"{scaler}.scale" + "(" * (not has_parentheses))
        rewrite.insert(end, ")" * (not has_parentheses))
    for step, optimizer in zip(scaling.steps, optimizers, strict=True):
        rewrite.replace(step, f"{scaler}.step({optimizer})")
    rewrite.add_after(rewrite.file.index.statement_of(scaling.steps[-1]), f"{scaler}.update()")
    return scaler

"""How the estimator's kernels become LLVM code: as a C compiler would take the same loops.

numba spends some fifty instructions on each element and a hundred on each loop, and then guards and unrolls
them for rows of any length. That doubles the time of compiling, and slows the short rows of coarse levels.
So a kernel keeps three promises, which the tests check by running it as plain Python: no index is negative,
no argument overlaps one that is written, and it makes no array, so that there are no references to count.
"""

from functools import cached_property
from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, compiler, ir, lowering, typed_passes
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.compiler_machinery import register_pass

_RANGE = types.RangeIteratorType(types.intp)


class _LoopId(llvm.MDValue):
    """LLVM names a loop by a node that holds itself, which llvmlite could not hash."""

    __hash__, __eq__ = object.__hash__, object.__eq__


class _Lower(lowering.Lower):
    """numba's own lowering, but for elements, ranges and the ends of loops."""

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        if (address := self._element(value, index)) is None:
            return super().lower_getitem(resty, expr, value, index, signature)
        kind = self.typeof(value.name).dtype
        return self.context.cast(
            self.builder, self.context.unpack_value(self.builder, kind, address), kind, resty
        )

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> None:
        if (address := self._element(target, index)) is None:
            return super().lower_setitem(target, index, value, signature)
        kind = self.typeof(target.name).dtype
        number = self.context.cast(self.builder, self.loadvar(value.name), self.typeof(value.name), kind)
        return self.context.pack_value(self.builder, kind, number, address)

    def lower_expr(self, resty: Any, expr: Any) -> Any:
        builder = self.builder
        if expr.op == "getiter" and resty == _RANGE:
            start, stop, step = self._members(expr.value, "start", "stop", "step")
            return self._made(resty, iter=cgutils.alloca_once_value(builder, start), stop=stop, step=step)
        if expr.op == "iternext" and self.typeof(expr.value.name) == _RANGE:
            counter, stop, step = self._members(expr.value, "iter", "stop", "step")
            now, rising = builder.load(counter), builder.icmp_signed(">", step, step.type(0))
            builder.store(builder.add(now, step, flags=["nsw"]), counter)
            within = builder.select(rising, *(builder.icmp_signed(test, now, stop) for test in "<>"))
            return self._made(resty, first=now, second=within)
        return super().lower_expr(resty, expr)

    def lower_inst(self, inst: Any) -> None:
        super().lower_inst(inst)
        if loop := self._loops.get(id(inst)):
            self.builder.block.terminator.set_metadata("llvm.loop", loop)

    @cached_property
    def _loops(self) -> dict[int, _LoopId]:
        """For each jump back to a loop's head, the hints not to unroll it, and to vectorise it once.

        A `while` loop stays scalar, which is quicker where the vector unit would have to gather its values.
        """
        add, found, once = self.module.add_metadata, dict[int, _LoopId](), cgutils.int32_t(1)
        hints = add(["llvm.loop.unroll.disable"]), add(["llvm.loop.interleave.count", once])
        for head, loop in compute_cfg_from_blocks(self.blocks).loops().items():
            name = _LoopId(self.module, [], str(len(self.module.metadata)))
            name.operands = (name, *hints)
            blocks = [self.blocks[label] for label in loop.body]
            leaving = (block for block in blocks if loop.exits & {*block.terminator.get_targets()})
            if not any(any(block.find_exprs("iternext")) for block in leaving):
                name.operands += (add(["llvm.loop.vectorize.width", once]),)
            found |= {
                id(block.terminator): name for block in blocks if head in block.terminator.get_targets()
            }
        return found

    def _element(self, array: ir.Var, index: ir.Var) -> Any:
        """The address of one element of a contiguous array, or None for any other indexing."""
        kind, at, builder = self.typeof(array.name), self.typeof(index.name), self.builder
        kinds = at.types if isinstance(at, types.Tuple | types.UniTuple) else [at]
        if not (isinstance(kind, types.Array) and kind.layout == "C" and len(kinds) == kind.ndim):
            return None
        if self.context.enable_boundscheck or not all(isinstance(each, types.Integer) for each in kinds):
            return None
        (data, shape), given, offset = self._members(array, "data", "shape"), self.loadvar(index.name), None
        for axis, each in enumerate(kinds):
            place = given if each is at else builder.extract_value(given, axis)
            place = self.context.cast(builder, place, each, types.intp)
            if axis:
                before = builder.mul(offset, builder.extract_value(shape, axis), flags=["nsw"])
                place = builder.add(before, place, flags=["nsw"])
            offset = place
        return builder.gep(data, [offset], inbounds=True)

    def _members(self, variable: ir.Var, *names: str) -> list[Any]:
        model, value = (
            self.context.data_model_manager[self.typeof(variable.name)],
            self.loadvar(variable.name),
        )
        return [model.get(self.builder, value, name) for name in names]

    def _made(self, kind: Any, **members: Any) -> Any:
        model, value = self.context.data_model_manager[kind], self.context.get_constant_undef(kind)
        for name, member in members.items():
            value = model.set(self.builder, value, member, name)
        return value


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name, lowering_class = "geoseg_lowering", _Lower


class Pipeline(compiler.Compiler):
    """numba's passes, with this lowering."""

    def define_pipelines(self) -> list[Any]:
        """The one pipeline that a kernel takes."""
        self.state.flags.noalias = True
        (manager,) = super().define_pipelines()
        swapped = {typed_passes.NativeLowering: _Lowering}
        manager.passes = [(swapped.get(step, step), name) for step, name in manager.passes]
        manager.finalize()
        return [manager]

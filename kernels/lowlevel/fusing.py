"""Fuse a kernel with all the closures in its struct, for the sizes that the struct has.

The fused function copies the struct, those inside it and their small arrays to its stack, writes
sizes and closures there as constants, and calls the kernel. LLVM then inlines every closure,
unrolls their loops and keeps the arrays in registers. It starts from the code that Numba has
kept, so it takes a fraction of a second.
"""

import hashlib
import re
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.compiler_lock import global_compiler_lock

from fastndp_kernels.lowlevel.structs import Closure, ClosureType, Struct, StructType

_WORD, _POINTER = ir.IntType(64), cgutils.voidptr_t
_SMALL = 4096  # bytes of an array that goes on the stack
_MOST_TEXT = 600_000  # of LLVM's code: more would take seconds, and spend little time in calls
# On the stack, fixed words are written too; and what was decided about loops no longer holds.
_OUTDATED = re.compile(
    r', !(invariant\.load|llvm\.loop) !\d+|(tail )?call void asm sideeffect "", ""\(\).*'
)
_fused: dict[str, Any] = {}


class _Copier:
    """Builds the copy on the stack, and what writes it back."""

    def __init__(self, builder: Any) -> None:
        self.builder, self.codes = builder, dict[str, Any]()
        self.changing: list[tuple[Any, Any, int]] = []  # the original, the copy, and their bytes
        self._copies: dict[int, Any] = {}

    def declared(self, code: Any) -> Any:
        self.codes[code.fndesc.llvm_func_name] = code
        return code.target_context.declare_function(self.builder.module, code.fndesc)

    def _stack(self, size: int) -> Any:
        room = self.builder.alloca(ir.ArrayType(_WORD, -(-size // 8)))
        room.align = 64
        return self.builder.bitcast(room, _POINTER)

    def _at(self, base: Any, word: int, kind: Any) -> Any:
        place = self.builder.gep(base, [_WORD(8 * word)])
        return self.builder.bitcast(place, kind.as_pointer())

    def _carry(self, original: Any, copy: Any, size: int, back: bool = True) -> None:
        original, copy = (self.builder.bitcast(each, _POINTER) for each in (original, copy))
        cgutils.raw_memcpy(self.builder, copy, original, _WORD(size), 1)
        self.changing += [(original, copy, size)] * back

    def _array(self, array: np.ndarray, data: Any, steady: bool) -> Any:
        if not (array.flags.writeable and 0 < array.nbytes <= _SMALL):
            return data
        if (address := array.ctypes.data) not in self._copies:
            self._copies[address] = self._stack(array.nbytes)
            self._carry(data, self._copies[address], array.nbytes, not steady)
        return self._copies[address]

    def _words(self, field: Any, value: Any, original: Any, first: int, steady: bool) -> list[Any]:
        """Those of a field that no kernel changes."""

        def found(word: int, kind: Any = _POINTER) -> Any:
            return self.builder.load(self._at(original, word, kind))

        if isinstance(field, types.Array):
            return [self._array(value, found(first), steady), *map(_WORD, value.shape)]
        if isinstance(field, StructType):
            return [self.struct(value, found(first))]
        if isinstance(field, ClosureType) and value is None:
            return [_POINTER(None), _POINTER(None)]
        if isinstance(field, ClosureType):
            return [self.declared(value.code(field)), self.struct(value.data, found(first + 1))]
        return [found(first, ir.DoubleType()) if field == types.float64 else _WORD(int(value))]

    def struct(self, struct: Struct, original: Any, steady: Collection[str] = ()) -> Any:
        kind, address = struct._numba_type_, vars(struct)["_address"]
        if address not in self._copies:
            copy = self._copies[address] = self._stack(8 * kind.words)
            for name, field in kind.fields.items():
                first = kind.offsets[name]
                is_number = isinstance(field, types.Number | types.Boolean)
                if is_number and name in kind.variable and name not in steady:
                    self._carry(self._at(original, first, _WORD), self._at(copy, first, _WORD), 8)
                    continue
                words = self._words(field, getattr(struct, name), original, first, name in steady)
                for at, word in enumerate(words, first):
                    self.builder.store(word, self._at(copy, at, word.type))
        return self._copies[address]


def _entry(code: Any, struct: Struct, steady: Collection[str]) -> tuple[Any, dict[str, Any]]:
    """A module of `fused(unused, struct, ...)`; and the functions that it calls, by name."""
    module, context = ir.Module(), code.target_context
    arguments = (types.voidptr, *code.signature.args)
    kind = context.call_conv.get_function_type(code.signature.return_type, arguments)
    function = ir.Function(module, kind, "fused")
    copier = _Copier(builder := ir.IRBuilder(function.append_basic_block()))
    result, error, _, original, *others = function.args
    copy = copier.struct(struct, builder.bitcast(original, _POINTER), steady)
    given = [result, error, builder.bitcast(copy, original.type), *others]
    status = builder.call(copier.declared(code), given)
    for target, source, size in copier.changing:
        cgutils.raw_memcpy(builder, target, source, _WORD(size), 1)
    builder.ret(status)
    return module, copier.codes


def _linked(name: str, entry: str, codes: dict[str, Any]) -> Any:
    texts = [str(code.library._get_module_for_linking()) for code in codes.values()]
    if sum(map(len, texts)) > _MOST_TEXT:
        return None
    module = llvm.parse_assembly(entry.replace('@"fused"', f'@"{name}"'))
    for text in texts:
        module.link_in(llvm.parse_assembly(_OUTDATED.sub("", text)))
    for function in module.functions:
        if not function.is_declaration and function.name != name:
            function.linkage = "internal"
            if function.name in codes:
                function.add_function_attribute("alwaysinline")
    library = next(iter(codes.values())).target_context.codegen().create_library(name)
    library.add_llvm_module(module)
    library.finalize()
    return library


@dataclass(frozen=True)
class _Fused(Closure):
    def address(self, kind: ClosureType) -> int:
        return int(self.function.get_pointer_to_function(self.function.name))


@global_compiler_lock
def fused(kernel: Any, struct: Struct, *others: Any, steady: Collection[str]) -> Closure | None:
    """For a field of the kernel's own signature. It suits this struct and its deep copies.

    `steady` names fields of the struct that the kernel does not write.
    None if there is too much code. Results may differ from the kernel's in their last bits.
    """
    arguments = (struct._numba_type_, *others)
    kernel.compile(arguments)
    module, codes = _entry(kernel.overloads[arguments], struct, steady)
    name = "fused_" + hashlib.sha256((text := str(module)).encode()).hexdigest()
    if name not in _fused:
        _fused[name] = _linked(name, text, codes)
    return _fused[name] and _Fused(_fused[name], struct)

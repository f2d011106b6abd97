"""Fuse a kernel with all the closures in its struct, for the sizes that the struct has.

The fused function copies the struct, those inside it and their small arrays to its stack, writes
sizes and closures there as constants, and calls the kernel. LLVM then inlines every closure,
unrolls their loops and keeps the arrays in registers. It starts from the code that Numba has
kept, so it takes a second or two, and is itself kept on disk under a hash of all that code.
"""

import enum
import hashlib
import itertools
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

from fastndp_kernels.lowlevel import keeping
from fastndp_kernels.lowlevel.structs import Closure, ClosureType, Struct, StructType

_WORD, _POINTER = ir.IntType(64), cgutils.voidptr_t
_SMALL = 4096  # bytes of an array that goes on the stack
_ENTRY = "fused"
# On the stack, fixed words are written too; and what was decided about loops no longer holds.
_OUTDATED = re.compile(
    r', !(invariant\.load|llvm\.loop) !\d+|(tail )?call void asm sideeffect "", ""\(\).*'
)
_fused: dict[Any, Any] = {}


@dataclass(frozen=True)
class _Copy:
    """A word that points to what goes on the stack. Things that are one have one `number`."""

    number: int
    size: int  # bytes
    words: tuple[Any, ...] | None = None  # of a struct; None for an array
    changes: bool = False  # if so, it is written back


# A word is a `_Copy`, a constant or a table of them, a function's name, None, or one of these.
_Read = enum.Enum("_Read", "POINTER REAL SIZE VARIABLE")
_NUMBERS: dict[Any, Any] = {_Read.REAL: ir.DoubleType(), _Read.SIZE: _WORD}


class _Planner:
    """Describes a struct's words: all that the fused code depends on, and quick to compare."""

    def __init__(self) -> None:
        self.codes, self._copies = dict[str, Any](), dict[int, _Copy]()
        self._numbers = itertools.count()

    def function(self, code: Any) -> str:
        self.codes[name := code.fndesc.llvm_func_name] = code
        return str(name)

    def _array(self, array: np.ndarray, steady: bool) -> Any:
        if not 0 < array.nbytes <= _SMALL:
            return _Read.POINTER
        if not array.flags.writeable:  # whole numbers are indices, and worth knowing
            return tuple(array.ravel().tolist()) if array.dtype == np.int64 else _Read.POINTER
        found = _Copy(next(self._numbers), array.nbytes, changes=not steady)
        return self._copies.setdefault(array.ctypes.data, found)

    def _words(self, field: Any, value: Any, varies: bool, steady: bool) -> list[Any]:
        if isinstance(field, types.Array):
            # A large table's sizes may differ by seed, and knowing them gains nothing.
            is_table = value.nbytes > _SMALL and not value.flags.writeable
            return [
                self._array(value, steady),
                *(_Read.SIZE if is_table else n for n in value.shape),
            ]
        if isinstance(field, StructType):
            return [self.struct(value)]
        if isinstance(field, ClosureType):
            return (
                [self.function(value.code(field)), self.struct(value.data)] if value else [None] * 2
            )
        if varies and not steady:
            return [_Read.VARIABLE]
        return [_Read.REAL if field == types.float64 else int(value)]

    def struct(self, struct: Struct, steady: Collection[str] = ()) -> _Copy:
        kind, address = struct._numba_type_, vars(struct)["_address"]
        if address not in self._copies:
            words = []
            for name, field in kind.fields.items():
                words += self._words(
                    field, getattr(struct, name), name in kind.variable, name in steady
                )
            self._copies[address] = _Copy(next(self._numbers), 8 * kind.words, tuple(words))
        return self._copies[address]


class _Copier:
    """Builds the copy on the stack, and what writes it back."""

    def __init__(self, builder: Any, codes: dict[str, Any]) -> None:
        self.builder, self._codes = builder, codes
        self.changing: list[tuple[Any, Any, int]] = []  # the original, the copy, and their bytes
        self._copies: dict[int, Any] = {}

    def declared(self, name: str) -> Any:
        code = self._codes[name]
        return code.target_context.declare_function(self.builder.module, code.fndesc)

    def _as(self, place: Any, kind: Any) -> Any:
        return self.builder.bitcast(place, kind.as_pointer())

    def _carry(self, original: Any, copy: Any, size: int, changes: bool) -> None:
        cgutils.raw_memcpy(self.builder, copy, original, _WORD(size), 1)
        self.changing += [(original, copy, size)] * changes

    def _value(self, word: Any, original: Any) -> Any:
        if isinstance(word, _Copy | _Read):
            kind = _NUMBERS.get(word, _POINTER)
            found = self.builder.load(self._as(original, kind))
            return self.copy(word, found) if isinstance(word, _Copy) else found
        if isinstance(word, tuple):
            module, table = self.builder.module, ir.ArrayType(_WORD, len(word))(list(word))
            return cgutils.global_constant(module, module.get_unique_name("table"), table)
        if isinstance(word, str):
            return self.declared(word)
        return _POINTER(None) if word is None else _WORD(word)

    def copy(self, plan: _Copy, original: Any) -> Any:
        if plan.number not in self._copies:
            room = self.builder.alloca(ir.ArrayType(_WORD, -(-plan.size // 8)))
            room.align = 64
            copy = self._copies[plan.number] = self.builder.bitcast(room, _POINTER)
            if plan.words is None:
                self._carry(original, copy, plan.size, plan.changes)
            for at, word in enumerate(plan.words or ()):
                source, target = (self.builder.gep(e, [_WORD(8 * at)]) for e in (original, copy))
                if word is _Read.VARIABLE:
                    self._carry(source, target, 8, True)
                else:
                    value = self._value(word, source)
                    self.builder.store(value, self._as(target, value.type))
        return self._copies[plan.number]


def _entry(kernel: str, plan: _Copy, codes: dict[str, Any]) -> Any:
    """A module with one function, of (unused, struct, ...)."""
    module, code = ir.Module(), codes[kernel]
    arguments = (types.voidptr, *code.signature.args)
    kind = code.target_context.call_conv.get_function_type(code.signature.return_type, arguments)
    function = ir.Function(module, kind, _ENTRY)
    copier = _Copier(builder := ir.IRBuilder(function.append_basic_block()), codes)
    result, error, _, original, *others = function.args
    copy = copier.copy(plan, builder.bitcast(original, _POINTER))
    given = [result, error, builder.bitcast(copy, original.type), *others]
    status = builder.call(copier.declared(kernel), given)
    for target, source, size in copier.changing:
        cgutils.raw_memcpy(builder, target, source, _WORD(size), 1)
    builder.ret(status)
    return module


def _compiled(name: str, module: Any, inlined: Collection[str], codegen: Any) -> Any:
    for function in module.functions:
        if function.name == _ENTRY:
            function.name = name
        elif not function.is_declaration:
            function.linkage = "internal"
            if function.name in inlined:
                function.add_function_attribute("alwaysinline")
    library = codegen.create_library(name)
    library.enable_object_caching()
    library.add_llvm_module(module)
    library.finalize()
    if keeping.is_whole(library):
        keeping.store(name, library.serialize_using_object_code)
    return library


def _library(kernel: str, plan: _Copy, codes: dict[str, Any], most_text: int) -> Any:
    texts = [str(code.library._get_module_for_linking()) for code in codes.values()]
    if sum(map(len, texts)) > most_text:
        return None
    module = llvm.parse_assembly(str(_entry(kernel, plan, codes)))
    for text in texts:
        module.link_in(llvm.parse_assembly(_OUTDATED.sub("", text)))
    name = f"{_ENTRY}_{hashlib.sha256(str(module).encode()).hexdigest()[:32]}"
    codegen = codes[kernel].target_context.codegen()
    kept = keeping.fetch(name, codegen.unserialize_library)
    return kept or _compiled(name, module, codes, codegen)


@dataclass(frozen=True)
class _Fused(Closure):
    def address(self, kind: ClosureType) -> int:
        return int(self.function.get_pointer_to_function(self.function.name))


@global_compiler_lock
def fused(
    kernel: Any, struct: Struct, *others: Any, most_text: int, steady: Collection[str] = ()
) -> Closure | None:
    """For a field of the kernel's own signature. It suits this struct and its deep copies.

    None if LLVM's code has over `most_text` characters; a million take two seconds to fuse.
    `steady` names fields of the struct that the kernel does not write.
    Results may differ from the kernel's in their last bits.
    """
    arguments = (struct._numba_type_, *others)
    kernel.compile(arguments)
    planner = _Planner()
    key = planner.function(kernel.overloads[arguments]), planner.struct(struct, steady)
    if key not in _fused:
        _fused[key] = _library(*key, planner.codes, most_text)
    return _fused[key] and _Fused(_fused[key], struct)

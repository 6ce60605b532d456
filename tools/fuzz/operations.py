"""The operations that tensor programs are made of.

A row names its frameworks by their initials, in capitals where the calls are differentiated
natively. Its templates are separated by semicolons, and have these slots:

    $a $b $c   any tensors                   $x  an axis of the first tensor
    $f $g      tensors that cannot round differently, for steps and poles
    $d         a tensor of few bits          $X  several axes, or None
    $w $v      a tensor to write, as $a and as $f
    $m  a mask      $s  a scalar    $n  a small int    $t  a dtype     $K  a subscript
    $k         rows that repeat one number of many bits
    $p         a vector of whole floats from 1 to 9
    $e         $f without the least integer: dividing that by -1 ends Paddle's process
    $i         the indices `i`, brought into range: Paddle's subscripts do not check them
"""

import enum
import functools
from typing import NamedTuple

from tools.fuzz.rounding import Leeway


class Grade(enum.IntEnum):
    """What is known of a tensor's values."""

    #: They have so few bits that sums of them are mostly exact.
    SHORT = 0
    #: They are the same however the program is run.
    FIRM = 1
    ROUNDED = 2


class Family(NamedTuple):
    weight: int
    table: str
    leeway: Leeway = Leeway.NONE
    #: The best grade that a float result can have.
    grade: Grade = Grade.SHORT
    #: Whether a result may share its first operand's memory.
    views: bool = False


_VIEWS = """
nTP $a[$K]; $a[$K]; $a[$K]; $a[$K]; $a.reshape((-1,)); $a.reshape(($a.shape[-1], -1)); $a[None]
nTP $a.reshape(«(-1, 1)¦(1, -1)¦(-1, 2)¦(2, -1)¦tuple($a.shape)[::-1]¦$b.shape»); $a.squeeze()
nTP $a.«T¦T¦mT»; lib.moveaxis($a, $x, $x); lib.broadcast_to($a, «$b.shape¦(2, *$a.shape)»)
nT  $a.swapaxes($x, $x); $a.ravel(); $a.flatten(); +$a
n   lib.flip($a, $X); lib.expand_dims($a, $x); lib.split($a, «2¦[1]¦[1, $n]», $x)[«0¦-1»]
n   lib.«asarray¦ascontiguousarray¦flipud¦fliplr¦transpose¦atleast_2d»($a); $a.diagonal()
n   $a.«real¦imag»
TP  $a.unsqueeze($x); $a.unbind($x)[«0¦-1»]; $a.chunk(2, $x)[«0¦-1»]; $a.flatten($x); $a.t()
TP  $a.expand_as($b); $a.squeeze($x)
tp  $a.«detach¦contiguous»()
T   $a.view(-1); $a.narrow($x, $n, «1¦2¦$n»); $a.select($x, $n); $a.split(«1¦2¦3», $x)[«0¦-1»]
T   $a.unflatten($x, («1¦2», -1)); $a.permute(«2, 0, 1¦1, 0¦0, 2, 1»); $a.expand(2, *$a.shape)
P   $a.transpose(«[2, 0, 1]¦[1, 0]¦[0, 2, 1]»); lib.split($a, [1, -1], $x)[«0¦1»]
p   lib.slice($a, [0], [$n], [«3¦-1¦100»]); lib.strided_slice($a, [0], [$n], [9], [«1¦2»])
"""
_CASTS = """
n   $f.astype($t); $f.astype($t); lib.asarray($f, $t)
T   $f.to($t); $f.type_as($b); $f.«float¦double¦half¦long¦bool¦bfloat16»()
P   $f.astype($t); lib.cast($f, $t)
"""
#: Paddle's `gather` damages the heap, given an axis beyond the rank that `squeeze` has left.
#: NumPy's `take` never returns from wrapping around an empty axis.
_MOVES = """
nTP lib.concatenate([$a, $b«¦, $c¦, $a»], $x); lib.stack([$a, $b], «0¦-1¦$x»); lib.roll($a, $n, $x)
nTP lib.«tril¦triu»($a, $n); lib.tile($a, «(2,)¦(2, 1)¦(1, 3)»)
nT  $a[«i¦i¦:, i¦..., i¦i, i¦i, 1:»]; $a[i[:, None], i]; $a[[0, $n, -1]]
P   $a[«$i¦$i¦$i, 1:¦:, i % $a.shape[1]¦$i, i % $a.shape[1]»]
nTP lib.where($m, $a, «$b¦$b¦$s»); lib.where($m, $s, $a)
ntp lib.«hstack¦vstack¦dstack¦column_stack»([$a, $b]); lib.roll($a, $n); $a[$m]
ntp lib.«zeros¦ones»_like($a); lib.full_like($a, $s); lib.arange($a.shape[-1])
ntp lib.«zeros¦ones»($a.shape, dtype=$t); lib.full($a.shape, $s, dtype=$t); lib.arange($n, 7, «1¦2»)
n   $a.copy(); lib.take($a, i, «None¦$x», mode=«"raise"¦"wrap" if $a.size else "clip"¦"clip"»)
n   $a.repeat(«2¦k», «None¦$x»); $a[«:, ¦»(lib.arange($a.shape[«0¦1»]) % 3 > 0)]; lib.diag($a, $n)
n   lib.select([$m, $f > 1], [$a, $b], $s); lib.meshgrid($a, $b«¦, indexing="ij"»)[«0¦1»]
n   lib.pad($a, «1¦(0, 2)¦(k, 1)», «"constant"¦"edge"¦"reflect"¦"wrap"¦"symmetric"»)
n   lib.take_along_axis($f, $f.argmax(-1, keepdims=True), -1); lib.append($a, $b); lib.sort($f + 1)
n   lib.array([$a.flat[0], $s]); lib.random.randint(0, 4, $a.shape)
TP  $a.clone(); $a.flip([$x]); $a.masked_fill($m, $s); lib.index_select($a, «dim¦axis»=$x, index=i)
T   F.embedding(i, $a«¦, padding_idx=1»)
P   F.embedding($i, $a«¦, padding_idx=1»)
T   F.pad($a, «[1, 2]¦[0, 1, 2, 0]¦[k, 0]», value=«0.0¦1.5»)
p   F.pad($a[None], «[1, 2]¦[0, 1]» * ($a.ndim + 1), value=«0.0¦1.5»)
tp  $a.repeat_interleave(2, $x); F.one_hot(i, «5¦40»); lib.randint(0, 4, $a.shape)
tp  F.pad($a.reshape((1, -1, $a.shape[-1])), [1, «0¦2»], «"reflect"¦"replicate"¦"circular"»)
T   $a.gather(-1, i.expand(*$a.shape[:-1], -1)); $a.repeat(«2, 1¦1, 2, 2»)
t   $a.take(i); lib.take_along_dim($f, $f.argmax(-1, True), -1); $a.slice_scatter($b[1:], 0, 1)
t   $a.select_scatter($b[0], 0, $n); $a.nan_to_num(«¦1.0¦0.5, 2.0, -2.0»); $a.new_full((2,), $s)
P   lib.gather($a, i, max($x, -$a.ndim))
p   lib.take_along_axis($a, i[None], 1); lib.gather_nd($a, ($i)[:, None])
"""
_ARITHMETIC = """
nTP $a «+¦-¦*» $b; $a «+¦-¦*» $b; $a «+¦-¦*» $b; $a «+¦-¦*» $s; $s «+¦-¦*» $a; -$a; abs($a)
nTP lib.«add¦subtract¦multiply»($a, $b); lib.square($a); $a * $b + $c
nT  $a ** 2
n   «$a.conj()¦$a.real * $b.imag¦$a * «1j¦(0.5 - 2j)¦complex(r, 1)»»
n   lib.«add¦subtract¦multiply».outer($a.flatten()[:5], $b[:3]); $a[$m] * 2 + 1
n   lib.kron($d, $d[:2])
nt  lib.outer($a.flatten()[:5], $b.flatten()[:3]); lib.diff($a)
TP  F.leaky_relu($a, «0.5¦0.25¦2.0»)
P   lib.scale($a, «2.0¦-0.5¦r», «0.0¦0.0¦0.0»)
"""
_QUOTIENTS = """
nTP $a / $f; $a / $f; $a / «2¦4¦0.5¦-1¦0»; $a * 0.1; lib.reciprocal($f)
nT  $a / $s; $s / $f
n   lib.sqrt($f); lib.gradient($a, axis=$x); lib.round($f, «1¦2¦-1»); lib.linspace($s, $s, «5¦k¦8»)
n   lib.polyval(«[0.1, 2, -1]¦$g[:3]», $f); lib.histogram($f, «3¦k»«¦, (-1, 2)»)[«0¦0¦1»]
"""
#: Paddle's process ends if it divides integers by a tensor of higher rank that holds a zero.
_STEPS = """
ntp $f «<¦<=¦>¦>=¦==¦!=» «$g¦$s»; $s «//¦%¦<¦==» $f; $f «&¦|¦^» «$g¦$n»; ~$f
nt  $f «//¦%» «$g¦$s»
p   $e «//¦%» «lib.where($g == 0, $g + 1, $g)¦$s»
ntp lib.«floor¦ceil¦round¦trunc¦sign¦isnan¦isinf¦isfinite¦logical_not»($f); $f «<<¦>>» «$g¦$n¦70»
ntp lib.logical_«and¦or¦xor»($f, $g); $f.«argmax¦argmin»(«¦$x»); $m.«any¦all»(«¦$x»)
nt  lib.fmod($f, «$g¦$s»); lib.count_nonzero($f«¦, $x»); $f.«any¦all»(«¦$x»)
nt  lib.signbit(lib.where($f != $f, 1, $f)); lib.copysign($a, lib.where($f != $f, 1, $f))
n   lib.isclose($f, «$g¦$s»«¦, 0.5»)
n   lib.searchsorted(«lib.sort($g, None)¦$g», $f, «"left"¦"right"»)
n   lib.bincount(abs(i), minlength=«0¦9»); lib.nanarg«max¦min»($f«¦, $x»)
t   lib.div($f, «$g¦$s», rounding_mode=«"floor"¦"trunc"»); $f.«max¦min»($x)[1]
t   F.threshold($f, 0.5, $s)
"""
_EXTREMA = """
nTP lib.«maximum¦minimum»($a, $b); $a.«max¦min»(); lib.«amax¦amin»($a, $x«¦, keepdims=True»)
nTP $a.clip(«-1, 2¦0, None¦None, 1.5¦r, 2¦-1, k¦2, 1»)
ntp lib.«fmax¦fmin»($a, $b)
n   lib.«maximum¦minimum»($a, $s); $a.clip($b, $c); $a.«max¦min»($X); lib.maximum.reduce($a)
n   lib.nan«max¦min»($a, $X); $a[$m].«max¦min»()
TP  F.«relu¦relu¦relu6¦hardtanh»($a)
t   $a.«max¦min»($x)[0]; $a.clamp($b, $c); $a.clamp_«min¦max»($s)
"""
_SUMS = """
nTP $a.sum(«¦$x¦$x¦$X¦$x, keepdims=True»); $a.sum($x); $a - $a.sum($x, keepdims=True)
nTP $a @ «$b¦$b.T¦$b.mT¦$b.mT¦$b[0]¦$b.reshape((-1,))»; $a.mT @ $b
ntp $f.sum(«$x, ¦»dtype=$t); $a.cumsum($x); lib.dot($a«¦[0]», $b«¦[0]»)
ntp lib.einsum(«"ij,kj->ik"¦"ij,ij->i"¦"...i,...i"¦"ij,ij"¦"ij,j->ji"», $a, $b)
n   lib.add.reduce($a, $x); lib.cross($a[..., :3], $b[..., :3]); $a[$m].sum(«¦0»)
n   lib.«inner¦vdot»($a, $b); lib.tensordot($a, $b, «1¦2¦(0, 0)»); $a.trace($n); lib.nansum($a, $X)
T   lib.«add¦sub»($a, $b, alpha=«2¦-1¦0.5¦r»); lib.addcmul($a, $b, $c«¦, value=0.5»)
T   F.linear($a, $b«¦, $c[..., 0]»); lib.addmm($a[:, :1], $b, $c.T«¦, beta=2, alpha=0.5»)
t   lib.lerp($a, $b, «0.25¦0.75¦r¦$c»); lib.linalg.cross($a[..., :3], $b[..., :3])
P   F.linear($a, $b.T«¦, $c[..., 0]»); lib.matmul($a, $b, «True, False¦False, True»)
P   lib.scale($a, «2.0¦-0.5¦r», «1.0¦0.5», «True¦False»)
TP  lib.bmm($a[None], $b.mT[None])
"""
#: Paddle never returns from raising an integer to a negative one.
_FUNCTIONS = """
nTP lib.«exp¦tanh¦tanh¦expm1¦sinh¦cosh¦atan»($a); lib.«sin¦cos»($f); $f ** «3¦0.5¦1.5¦-0.5¦4»
nT  $f ** «-1¦-2»
nt  $f ** «$g¦$s»; $s ** $f
P   $f ** «-1.0¦-2.0»; $a ** 2
p   ($f / 1) ** «($g / 1)¦$s»; $s ** ($f / 1)
nTP lib.«log¦log2¦log10¦log1p¦sqrt¦tan»(«$f¦abs($f)»)
ntp lib.«asin¦acos¦asinh¦acosh¦atanh»($f); lib.atan2($f, $g)
nt  lib.hypot($a, $b); lib.exp2($a)
n   lib.cbrt($f); lib.«deg2rad¦degrees»($a)
TP  lib.erf($a); lib.rsqrt($f); F.sigmoid($a)
P   $a / $s; $s / $f
"""
#: With mixed dtypes, Paddle's `logaddexp` rounds inside by another than that of its result.
_COMPOSITES = """
nTP $a.mean(«¦$x¦$X¦$x, keepdims=True»); $a.var(«¦$x»); $d.std(«¦$x»)
ntp $d[..., :4].prod(-1); lib.linalg.norm($d«¦, 1, $x¦, 2, $x¦, inf, $x»)
nt  lib.logaddexp($a, $b)
p   lib.logaddexp($a, $b.astype($a.dtype))
n   $a.var($X, ddof=«0¦1»); lib.nan«mean¦var»($a, $X); lib.interp($d, $p.cumsum(), $p)
TP  F.«softmax¦log_softmax»($a, $x); F.«gelu¦silu¦softplus¦elu»($a); lib.logsumexp($a, $x)
TP  F.«mse¦l1¦smooth_l1»_loss($a, $b, reduction=«"mean"¦"sum"¦"none"»)
TP  F.cross_entropy($a[$i], i«¦, reduction="none"¦, ignore_index=1¦, label_smoothing=0.25»)
TP  F.binary_cross_entropy_with_logits($a, ($f > 0).to($a.dtype)«¦, reduction="none"»)
tp  F.«hardswish¦hardsigmoid¦mish»($a)
TP  F.max_pool2d($f[None, None], «2¦3»«¦, 1¦, 2, 1»); F.avg_pool2d($a[None, None], 2«¦, 1¦, 2, 1»)
TP  F.conv2d($a[None, None], $b[None, None, :3, :3]«¦, padding=1¦, stride=2»)
TP  F.conv2d($a[None, :, None], $b.mT[:, :, None, None]«¦, stride=2¦, padding=1»)
T   F.conv1d($a[None], $b[:, None, :2], $c[:, 0], «1¦2», «0¦2», groups=$a.shape[0])
T   F.conv_transpose1d($a[None], $b[..., None].repeat(1, 1, 3), None, «1¦2¦3», «0¦1»)
T   F.conv_transpose2d($a[None, None], $b[None, None, :3, :2], None, «1¦2», «0¦1»)
P   F.conv2d_transpose($a[None, None], $b[None, None, :3, :2], None, «1¦2», «0¦1»)
T   F.dropout($a, «0.5¦0.1¦r»); F.dropout2d($a[None, :, None], 0.25); F.dropout($a.mT, 0.75)
T   F.scaled_dot_product_attention($a[None], $a[None] * 2, $b[None], dropout_p=0.5)
t   lib.stack(lib._foreach_norm([$d, $d * 2], «1¦2»))
T   F.gelu($a, approximate="tanh"); F.«layer¦rms»_norm($a, $a.shape[-1:], «None¦$b[0]», eps=0.25)
T   F.group_norm($a, 1, eps=0.25); F.nll_loss($a[i], i); F.huber_loss($a, $b)
T   F.scaled_dot_product_attention($a[None], $a[None] * 2, $a[None]«¦, is_causal=True»)
t   lib.«var¦std»_mean($d, $x)[«0¦1»]; lib.addcdiv($a, $b, $d)
P   F.gelu($a, True); F.layer_norm($a, $a.shape[-1:], «None¦$b[0]», epsilon=0.25)
"""
#: The next three must not round otherwise: the true result is representable, a jump magnifies the
#: last bits, or only the error of a mean is left.
_EXACT_POWERS = """
ntp lib.log10(10.0 ** $p); lib.log2(2.0 ** $p); lib.log($p / $p); lib.cos($p - $p)
nt  lib.hypot(3 * $p, 4 * $p); lib.exp2($p); ($p * $p) ** «1.5¦2.5»
n   lib.cbrt(8.0 ** $p); lib.cbrt($p * $p * $p).astype(int)
"""
_JUMPS = """
ntp lib.«floor¦ceil¦round¦trunc»(lib.«exp¦log¦log10¦sin¦tanh¦sqrt¦atan»($f) * «1¦2**22¦2**51»)
ntp lib.floor(«($f * 0.1).sum($x)¦($f * 0.1).mean($x)¦($f * 0.1) @ $g.mT¦$f / 3¦$f ** 3» * 2**22)
ntp $k.mean(-1, keepdims=True) «==¦!=¦<¦>=» $k; lib.sign($k - $k.mean(-1, keepdims=True))
ntp lib.exp(lib.log($p)) «== $p¦// 1¦% 1»; lib.sign($k.std(-1))
np  (lib.log(10.0 ** $p) / 2.302585092994046).astype(lib.int64)
np  lib.exp(lib.log($p)).astype(lib.int32)
t   (F.softmax($f, $x) * 2**24).long(); lib.exp(lib.log($p)).int(); $f.add($g, alpha=0.1).frac()
"""
_CONSTANT_ROWS = """
nTP $k.«var¦std»(-1)
TP  F.layer_norm($k, $f.shape[-1:]«¦, None, None, 1e-12»)
"""
_WRITES = """
ntp $w «+¦-¦*»= «$a¦$a¦$s»; $w[$K] = «$s¦$a[$K]¦$w[$K]»; $w[$K] «+¦*»= «$s¦$a[$K]»; $w[$m] = $s
ntp $w[«1:¦:-1»] «¦+¦-»= «$w¦$a»[«1:¦:-1»]; $w[...] = $f; $w[::2] *= -1
nt  $v «//¦%»= «$f¦$n»
p   $v «//¦%»= «2¦-2¦3»
ntp $v «&¦|¦^»= «$f¦$n»; $w /= «2¦0.5»; $w[«0¦-1¦k»] = $a[«0¦-1¦k»]; $w.T[$n] += 1
n   lib.«add¦multiply¦subtract»($a, «$b¦$s», out=$w); lib.copyto($w, $f); $w.fill($s)
nt  $w[«i¦:, i¦[0, $n]»] = $s
n   $w[m] = «$a¦$w»[(m := $m)] «+ 1¦* 2¦* $b[m]»; $w[$m] «+¦*»= $s
n   $w[«i¦i, i»] «¦+»= «$s¦$a[i]¦$a[0]»
n   lib.«add¦subtract».at($w, «i¦(i, i)», «$s¦$a[i]¦$a[0]»); lib.fill_diagonal($w, «$s¦$f[0]»)
n   lib.negative($a, $w); lib.add($a, 1, out=$w, where=$m)
tp  $w.«add¦subtract¦multiply»_($a); $w.zero_(); $w.fill_($s); $w.masked_fill_($m, $s); $v.floor_()
t   $w.copy_($f); $w.«neg¦abs¦tril¦square»_(); lib.«add¦mul»($a, $b, out=$w)
t   lib._foreach_«add¦mul»_([$w, $v], «$s¦[$a, $f]»)
"""
#: Each element that these write is read for another.
_CROSSING_WRITES = """
ntp $w[1:] = $w[:-1] * 2; $w[..., 1:] = $w[..., :-1] + 1; $w -= $w[«0¦-1¦..., :1»] * 1
ntp $w[...] = «$w.T¦$w[::-1]¦$w[..., ::-1]¦lib.roll($w, 1, -1)» «+ 1¦* $a¦- $w»
"""
_CLIPPING_WRITES = """
n   lib.maximum($a, $b, out=$w)
tp  $w.clip_(-1, 2); F.relu_($w)
"""
_ROUNDING_WRITES = """
n   lib.«tanh¦exp»($a.astype($w.dtype), out=$w)
tp  $w.«tanh¦exp¦sigmoid»_()
"""

FAMILIES = (
    Family(44, _ARITHMETIC),
    Family(30, _VIEWS, views=True),
    Family(26, _MOVES),
    Family(20, _WRITES, views=True),
    Family(6, _CROSSING_WRITES, views=True),
    Family(20, _SUMS, Leeway.SUM),
    Family(18, _STEPS),
    Family(12, _EXTREMA, Leeway.TIE),
    Family(9, _CASTS, views=True),
    Family(8, _QUOTIENTS, grade=Grade.FIRM),
    Family(10, _FUNCTIONS, Leeway.RELATIVE, Grade.ROUNDED),
    Family(10, _COMPOSITES, Leeway.ABSOLUTE, Grade.ROUNDED),
    Family(2, _EXACT_POWERS, grade=Grade.FIRM),
    Family(5, _JUMPS, grade=Grade.FIRM),
    Family(2, _CONSTANT_ROWS, Leeway.TIE, Grade.FIRM),
    Family(1, _CLIPPING_WRITES, Leeway.TIE, views=True),
    Family(1, _ROUNDING_WRITES, Leeway.RELATIVE, Grade.ROUNDED, views=True),
)


@functools.cache
def templates(family: Family, framework: str, differentiable: bool) -> list[str]:
    initial = framework[0].upper()
    rows = (row.split(maxsplit=1) for row in family.table.strip().splitlines())
    return [
        template
        for initials, row in rows
        if initial in (initials if differentiable else initials.upper())
        for template in row.split("; ")
    ]

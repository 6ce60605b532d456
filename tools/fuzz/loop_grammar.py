"""The grammar of loop programs.

Each variable of `loop_world.py` keeps its kind, so any statement fits anywhere. Every side of an
array is `n`, but for the last two of `cube`. Alternatives are separated by semicolons. One that
begins with `!` may well raise or warn, and is seldom taken.

    $I  a Python int      $S  one from 0 to 100    $R  a Python float   $M  one from -4 to 4
    $N  a NumPy integer   $F  a NumPy float        $C  a complex        $Q  any real number
    $B  a condition       $D  one that is rare     $K  an index         $P  an int in range(n)
    $V  a float vector    $W  one to write to      $U  an int vector    $T  one to write to
    $Z  a slice, and $O a $P: each is the same throughout a statement
    $X  a block           $Y  a loop's body        $L  the loop's variable

Ints are multiplied only by small ones, or else reduced at once, so that they stay short.

All expressions give the same bits however they are fused: floats are summed only from `w`, whose
quarters add up exactly, and `+ 0` settles the sign of a zero. The rest stand in `⟪LEEWAY ...⟫`,
with their operands in `⟨...⟩`, and reach only `total` and `out`, which decide nothing.
"""

#: What a slot becomes at the bottom of an expression.
LEAVES = {
    "I": "k; k; h; $P; $P; «1¦2¦3¦7¦-1¦-5¦0»",
    "S": "$P; «1¦2¦3¦5»",
    "R": "r; r; s; «0.5¦1.5¦-2.0¦0.1¦3.0»",
    "M": "«0.5¦-1.25¦0.1¦2.0»; $P / n; 0.125 * $P - 0.5",
    "N": "u[$K]; u[$K]; v[$K]; e",
    "F": "x[$K]; x[$K]; y[$K]; f",
    "C": "c; c; z[$K]; «1j¦0.5 - 0.25j»",
    "Q": "$I; $R; $N; $F",
    "B": "$P % «2¦3» «==¦!=» «0¦1»; x[$K] «<¦>¦<=¦>=» «0¦y[$K]¦r»; flag; k «<¦>» h",
    "D": "$P == n - «1¦2» and $B; x[$K] > 2.8; k % 23 == 22; u[$K] == 6",
    "K": "$P",
    "V": "$W; $W; w",
    "W": "x; x; y",
    "U": "$T",
    "T": "u; u; v",
    "Z": ":$P; $P:; $P:$P + «2¦3»; 1:-1; :; ::«2¦-1»",
}

#: Each program has `core` and a few others, so that some have nothing but what a compiler takes.
#: Under `;` are the statements.
THEMES = {
    "core": {
        "I": "$I «+¦-» $I; $I + $S; $I * «2¦3¦-1»; $I «//¦%» «2¦3¦7¦n»; $I if $B else $I",
        "R": "$R «+¦-» «$R¦$R¦$I»; $R * $M; $R / «2¦3.0¦n¦-0.7»; $R if $B else $R; $I * $M",
        "N": "$N «+¦+¦-» $N; $N + $S; grid[$K, $K]",
        "F": "$F «+¦-¦*» $F; $F «+¦-» «$R¦$S»; $M * $F; $F / «2¦3.0¦n»; a[$K, $K]; a[$K, $K]",
        "B": "$I «<¦<=¦==¦!=¦>¦>=» $I; $F «<¦<=¦>¦>=» «$F¦$R»; $N «<¦==¦!=¦>=» «$N¦$I»; $R < $R",
        "K": "$P; $P - 1; ($P + «1¦2¦$P») % n; n - 1 - $P; -1 - $P; «0¦-1¦1»; !$P + 1",
        ";": """
            x[$K] = $F; «x¦y»[$K] «=¦+=¦-=» «$F¦$R»; a[$K, $K] «=¦+=¦-=» $F; «u¦v»[$K] = «$N¦$S»
            u[$K] += $S; grid[$K, $K] = «$N¦$S»; «k¦h» «=¦+=¦-=» $I; «r¦s» «=¦+=¦-=» $R
            f «=¦+=¦-=» $F; e «=¦+=» $N; flag = $B
        """,
    },
    "ints": {
        "I": """
            $I «&¦|¦^» $I; «~¦-¦+»$I; $I >> $S; $I << «1¦3¦$S % 5»; abs($I)
            «min¦max»($I, $I«¦, $I»); $I * $I % «1009¦1000003¦2**61 - 1»; $I * $I & «255¦0xFFFFFFFF»
            $I «//¦%» «-3¦-1¦-4¦8»; $I «//¦%» ($I | 1); ($I % 7 - 3) ** «2¦3¦($S % 4)»
            pow($I, $S, «7¦1009»); len(«x¦a¦u»); divmod($I, «3¦-4¦$S + 1»)[«0¦1»]; int($N); int($B)
            $I + bool($B); round($I«¦, -1»); «x.size¦a.shape[1]¦a.ndim¦cube.shape[-1]»
            math.«gcd($I, $I)¦isqrt(abs($I))»; ($I).«bit_length¦bit_count»(); !$I «//¦%» $I
            !$I «<<¦>>» $I % 70 - 1
        """,
        "S": "$I % «5¦64¦101»; $I & «3¦63»; min(abs($I), 9)",
        "R": "$I / «2¦3¦-7¦($S + 1)»; float($I); !$I / $I; !($S + 1) ** -«1¦2»",
        "K": "$I % n; -($I % n); min(max($I, 0), n - 1); $P // 2; $P & ~1; !$I % (n + 1)",
        "B": "$I & 1; not $I; $I in (0, 2, $I); $I «<¦==¦>=» $R",
        ";": """
            k, h = «h, k¦h, k + h¦divmod($I, «7¦-3»)¦$I, $I»; k = h = $I; k «&=¦|=¦^=» $I
            k «//=¦%=¦*=¦>>=¦<<=» «1¦2¦3»; k = k // 2 if k % 2 == 0 else 3 * k + 1
        """,
    },
    "wide ints": {
        "I": """
            big; big «+¦-» $I; -big; abs(big); big «//¦%» «-1¦3¦2**32»; big * «2¦-1¦$S»; big >> $S
            «2**63 - 1¦-2**63¦2**62¦2**53 + 1¦2**31¦2**64» «+¦-» $S; 1 << «40 + $S % 30¦$S»
            ($I * 6364136223846793005 + 1) «% 2**64¦& 0x7FFFFFFFFFFFFFFF¦% 2147483647»
        """,
        "R": "big / «3¦($S + 1)¦(big | 1)»; float(big); big * $M",
        "B": "big «<¦==¦>» «float(big)¦$R¦$N¦$I¦$F»",
        "N": "np.int64(big >> 2 & 2**62 - 1) + $S; !$N «+¦&» big",
        ";": "big «+=¦-=» «1¦$S¦$I»; big «*=¦<<=» «1¦2¦3»; big = -big; x[$K] = big; !u[$K] = big",
    },
    "floats": {
        "R": """
            $R * $R; -$R; abs($R); «min¦max»($R, $R«¦, $R»); $R «//¦%» «0.75¦-2.0¦3»; $M ** «2¦3¦$S»
            abs($M) ** «0.5¦1.5»; 2.0 ** $M; $R / (abs($R) + 0.5); float($F); $F.item()
            round($R, 2); divmod($R, «1.5¦-0.25»)[«0¦1»]; $R + bool($B); $R «and¦or» $R
            !$R «/¦//¦%» $R; !$R ** «2¦-1¦400»; !$R «+¦*» «inf¦-inf¦nan¦-0.0¦5e-324¦1e308»
        """,
        "M": "max(-4.0, min(4.0, $R)); float(w[$K]); -$M",
        "I": "«int¦round»($M * «1¦2¦10»); !«int¦round»(«$R¦$F»)",
        "B": "$R «==¦!=¦>=» $R; $R; $M.is_integer()",
        "K": "int(abs($M) * (n - 1) / 4)",
        ";": "r, s = «s, r¦$R, $R¦divmod($R, 0.75)»; r «*=¦/=¦%=¦//=» «0.5¦-1.5¦3»; r = float($Q)",
    },
    "math": {
        "R": """
            math.«sin¦cos¦tan¦exp¦tanh¦atan¦erf¦sinh¦expm1¦cbrt¦degrees»($M); math.«pi¦e¦tau»
            math.«sqrt¦log¦log2¦log10¦log1p»(abs(«$R¦$F¦$I») + «1¦0.5»); math.«tanh¦atan¦fabs»($Q)
            math.«atan2¦hypot»($R, «$R¦$F»); math.copysign($R, $M); math.«asin¦acos»($M / 4)
            math.«fmod($M, 0.75)¦pow(1.5, $M)¦ldexp($M, $S)¦log($S + 1, 3)¦frexp($R)[0]»
            !math.«sqrt¦log¦exp¦sin¦acos¦gamma»($Q)
        """,
        "I": "math.«floor¦ceil¦trunc»($M * 3); !math.«floor¦ceil»(«$R¦$F»)",
        "B": "math.«isnan¦isinf¦isfinite»($Q); math.isclose($R, $R)",
        ";": "r += math.«sin¦exp»($M); x[$K] = math.sqrt(abs($F))",
    },
    "NumPy scalars": {
        "N": """
            $N «*¦&¦|¦^» «$N¦$S»; $N «//¦%» «2¦3¦($N | 1)»; $N «<<¦>>» «1¦$S»; «~¦-»$N; abs($N)
            «min¦max»($N, $N); np.«minimum¦maximum¦add¦bitwise_xor»($N, $N); $N ** 2; np.sign($N)
            np.«int8¦int16¦int32¦int64¦uint8¦uint16¦uint32»(«$S¦$N»); $N + mask[$K]; idx[$K]
            $S - $N; divmod($N, 3)[«0¦1»]; !$N «+¦*¦&» $I; !$N «//¦%¦**» $N; !np.uint64($S)
        """,
        "F": """
            -$F; abs($F); «min¦max»($F, $F); $F / (abs($F) + 1); $F «//¦%» «0.75¦-2»; $F ** 2
            $F «+¦*» «$N¦mask[$K]»; $N / «2¦4.0»; $N * $M; np.sqrt(abs(«$F¦$R»)); $F if $B else $F
            np.«floor¦ceil¦rint¦trunc¦sign¦square¦abs¦negative»(«$F¦$R»); np.float«16¦32¦64»($Q)
            np.«minimum¦maximum¦fmax»($F, «$F¦$M») + 0; np.copysign($F, $M)
            cube[$K, «0¦1¦-1», $P % 3]; a[$K][$K]; a.T[$K, $K]; !$F «/¦//¦%» «$F¦$N»; !$N / $N
            «round¦np.round»($F, «0¦1¦3»); np.round($R«¦, 2»); np.clip(«$F¦$R», «-1¦$M», 4.5) + 0
            !np.sqrt($F); !$F * «1e30¦1e300»
        """,
        "B": """
            mask[$K]; «~¦not »mask[$K]; mask[$K] «&¦|¦^¦==» ($F > 0); np.«isnan¦isfinite¦isinf»($F)
            $F «==¦!=¦<» «$F¦$N¦$I¦0.1»; «$F¦$N»
        """,
        ";": """
            mask[$K] = «$B¦$Q»; cube[$K, «0¦1», «0¦-1¦$P % 3»] «=¦+=» $F; x[$K] = «$N¦$I¦$B»
            u[$K] «^=¦|=¦&=¦*=¦//=¦>>=¦%=» «1¦2¦3»; u[$K] = «$B¦abs($M)»; x[$K] «*=¦/=» «0.5¦-3»
            a[$K][$K] = $F; e «^=¦*=¦-=» $N; !u[$K] = «$I¦$R¦$F»; !u[$K] += $R
        """,
    },
    "logic": {
        "B": """
            $B «and¦or» $B; not $B; $B and $B or $B; $Q «<¦<=» $Q «<¦<=¦!=» $Q; $B if $B else $B
            0 <= $P - 1 < n and x[$P - 1] > $F; bool($B) «&¦|¦^¦==¦is» bool($B)
        """,
        "I": "$I «and¦or» $I; ($I, $I)[bool($B)]; (h := $I); (3, 1, 4)[$P % 3]",
        ";": """
            x[$O], x[$O - 1] = x[$O - 1], x[$O]; x[$K], y[$K] = $F, $F; x, y = y, x; u, v = v, u
            k, (r, f) = $I, ($R, $F); k, h, r = h, k, $R; f = x[$K] = $F; r, s = map(float, w[:2])
            f, _ = cube[$K, :, 0]; pair = $I, $R↵k, r = pair; !assert $B or $B or $B, k
        """,
    },
    "changing types": {
        "Q": """
            q; q; $Q «+¦-» $Q; $Q * $M; $Q if $B else $Q; «min¦max»($Q, $Q); abs($Q); $Q «or¦and» $Q
        """,
        "R": "float(q)",
        "F": "$F «+¦*» q",
        "B": "q «<¦>¦==» $Q; isinstance(q, «int¦float¦np.floating»); type(q) is «int¦float»",
        ";": """
            q «=¦+=¦+=» $Q; q = «bool($B)¦$I¦q / 2¦q // 2»; x[$K] = q; q = «min¦max»(q, $Q)
            if $D:⟦q = «$R¦$F¦$N»⟧; x, y = y, x; if $D:⟦x = x.astype("float32")⟧
            if last is not None:⟦f = last + $F⟧last = «$F¦$F if $B else None»
            if $B:⟦fresh = $Q↵q = fresh⟧; !if $B:⟦unset = $Q⟧q = unset
        """,
    },
    "complex": {
        "C": """
            $C «+¦-¦*» $C; $C «+¦*» «$M¦$S¦$F»; $R - $C; -$C; $C.conjugate(); complex($R, «$R¦$I»)
            $C / «2¦(1 + 2j)¦(0.5 - 3j)»; $C ** 2; $F * 1j; complex($C); np.conj($C)
            cmath.exp(1j * $M); np.complex«64¦128»($C); !$C / $C; !$C ** «-1¦0.5¦$C»
        """,
        "R": "float($C.«real¦imag»); float(abs($C))",
        "F": "z[$K].«real¦imag»; abs(z[$K]); z.«real¦imag»[$K]",
        "B": "abs($C) «<¦>» 2; $C «==¦!=» «$C¦$R»",
        ";": """
            c «=¦+=» $C; z[$K] «=¦+=¦*=» $C; z[$K] «=¦+=¦*=» $C; c = c * c * 0.25 + $C; z[$K] = $Q
            z[$Z] «+=¦=» «$C¦$V[$Z]»; !x[$K] = $C
        """,
    },
    "slices": {
        "W": "a[$K]; a[$K, :]; a[:, $K]; a.T[$K]; cube[:, «0¦1», $P % 3]; $W[::-1]; row; row",
        "T": "grid[$K]; grid[:, $K]; $T[::-1]",
        "V": "$V «+¦-¦*» $V; $V * «$M¦$F»; «$R¦$F» «+¦-» $V; $V / «2¦3.0»; -$V; $V + $U; !$V / $V",
        "U": "$U «+¦^¦&» «$U¦$S»; $U «//¦%¦*» «2¦3»",
        "Z": """
            $P:$P; $P::«2¦3¦-1¦-2»; :$P:-1; -$P:; :-$P; $P - 2:$P + 2; $P:«n + 5¦100»; -100:$P
            $K:$K; $P:$P:«-1¦2»; ::$P + 1; n:; None:$P + 1; !::$P - 2
        """,
        "F": "$V[$K]; $W[$O:][«0¦-1»]; !$W[$Z][«0¦1¦-1»]",
        "I": "len($W[$Z]); a[$Z, 1:].«size¦shape[0]»",
        ";": """
            $W[$Z] «=¦+=¦-=¦*=» «$V[$Z]¦$V[$Z] * $F¦$F¦$R»; $W[$Z] «=¦+=» $V[$Z] «+¦-¦*» $V[$Z]
            $W[1:] «=¦+=¦-=» $W[:-1]; $W[:-1] «=¦+=» $W[1:]; x[:] = x[::-1]; x[:$O] = x[n - $O:]
            $W[1:-1] = 0.5 * (x[2:] + x[:-2]); row = «$W¦$W¦$V»; row «+=¦*=» «$V¦$M»; row[$K] = $F
            a[$K] «=¦+=» $V; a[$Z, $K] «=¦-=» a[$K, $Z] * $M; a[$O], a[0] = a[0], a[$O]«¦.copy()»
            a[$Z] «=¦+=» «$V¦$F¦$V[$Z, None]»; a[$Z, $Z] -= $V[$Z, None] * $V[None, $Z]
            a[...] += a.T; cube[$K] «=¦+=» «$F¦$V[:3]¦a[:2, :3]¦cube[$K]»; cube[$Z, ..., 0] *= $M
            x = $V * 0.5; $T[$Z] «=¦+=¦^=» «$U[$Z]¦$S»; $W[$Z] = $U[$Z]; mask[$Z] = $V[$Z] > $F
            $W[$Z] = $V[:1]; part = $W[$Z]↵part «+=¦*=» $M; !$W[$Z] = $V[:«2¦$P»]
            !$T[$Z] «=¦+=» $V[$Z]
        """,
    },
    "reductions": {
        "F": """
            w[$Z].sum() + 0; np.sum(w[$Z] * w[::-1][$Z]) + 0; np.dot(w[$Z], w[::-1][$Z]) + 0
            w[:$O] @ w[n - $O:] + 0; $V.«max¦min»() + 0; np.«max¦min»($V[:$P + 1]) + 0
            «max¦min¦sum»($W[$P:]); !$V[$Z].max() + 0; np.median(«$V[$P:]¦$U[:$P + 1]¦a[:2, $P:]»)
        """,
        "N": """
            $U[$Z].sum(); $U[$Z] @ $U[$Z]; np.dot(grid[$K], $U); $U.«max¦min¦prod»(); mask[$Z].sum()
            np.«argmax¦argmin»($V[$P:]); grid[$Z, $Z].sum()
        """,
        "B": "($V[$Z] > $F).«any¦all»(); np.«any¦all»(mask[$Z])",
        "K": "$V.«argmax¦argmin»()",
        "U": "grid @ $U; grid.«sum¦max»(axis=«0¦1»)",
        ";": "x[$K] -= w[:$O] @ w[:$O] + 0; u[$K] = $U[$Z].sum() % 7; f += $V.max() + 0",
    },
    "rounded": {
        "E": """
            ⟪SUM ⟨$V[$Z]⟩ @ ⟨$V[$Z]⟩⟫; ⟪SUM np.dot(⟨a[$K, $Z]⟩, ⟨a[$Z, $K]⟩)⟫; ⟪SUM ⟨$V[$Z]⟩.sum()⟫
            ⟪SUM np.sum(⟨a[$Z, $Z] * $M⟩)⟫; ⟪ABSOLUTE ⟨$V[$P:]⟩.«mean¦var»()⟫
            ⟪ABSOLUTE np.«var¦std»(⟨$V⟩, ddof=«0¦1»)⟫
            ⟪ABSOLUTE np.linalg.norm(⟨$V[$Z]⟩)⟫; ⟪RELATIVE np.«sin¦cos¦tanh¦arctan»(⟨$F⟩)⟫
            ⟪RELATIVE np.exp(⟨«$M¦w[$K]»⟩)⟫; ⟪RELATIVE np.«log¦log2¦cbrt»(⟨abs($F) + 2⟩)⟫
            ⟪RELATIVE ⟨abs($F) + 1⟩ ** «1.5¦3¦-2¦$M»⟫; ⟪RELATIVE np.«hypot¦arctan2»(⟨$F⟩, ⟨$F⟩)⟫
            !⟪RELATIVE np.«log¦exp¦arcsin»(⟨$F⟩)⟫
        """,
        ";": """
            total «+=¦-=» $E; total += $E; out[$K] «=¦+=» $E; out[$K] = (out[$K] - $E) / «2¦3.0»
            out[$Z] «=¦+=» ⟪RELATIVE np.«tanh¦sin»(⟨$V[$Z]⟩)⟫; out[:] «=¦+=» ⟪SUM ⟨a⟩ @ ⟨$V⟩⟫
            out[$Z] += ⟪SUM ⟨a[$Z]⟩.sum(axis=1)⟫
        """,
    },
    "library": {
        "V": """
            np.«zeros¦ones»(n«¦, "float32"¦, dtype=x.dtype»); np.«zeros¦ones»_like($W)
            np.full(n, $R); $V.copy(); np.«abs¦floor¦square¦flip»($V)
            np.where($V > $F, $V, «$V¦0.0»); np.roll($V, $P); np.«maximum¦minimum»($V, «$V¦$M») + 0
            np.clip($V, -1, 1) + 0; np.arange(n) * $M; np.sqrt(abs($V)); $U.astype(float)
            np.diag(a); np.sort($V + 0); np.linspace(0, 1, n); np.concatenate(($W[$O:], $W[:$O]))
            np.cumsum(w) + 0; np.outer($V, $V)[$K]
        """,
        "U": "np.arange(n); np.cumsum($U); np.sort($U); np.zeros(n, u.dtype)",
        "F": "$V[$K]; np.array([$R, $F, 1])[$P % 3]; a.«ravel()¦reshape(-1)¦flat»[$P * n + $P]",
        "N": "np.searchsorted(np.sort(w), $M); $U[$K]",
        "I": "int(np.count_nonzero($U[$Z]))",
        ";": """
            row = $V; $W[:] = $V; $W.fill($R); np.«add¦multiply»($V, $M, out=$W); np.copyto($W, $V)
            part = np.«zeros¦ones»($P + 1)↵part[-1] = $F↵x[:len(part)] += part; log.append($V)
            part = np.empty(«2¦(2, 2)»)↵part[0] = $F↵part[1] = $R↵a[:2, :2] += part; u.sort()
            with np.errstate(all="«ignore¦ignore¦warn»"):⟦f = $F / $F↵$X⟧; np.fill_diagonal(a, $R)
        """,
    },
    "gathers": {
        "K": "idx[$P]; idx[$P]; idx[idx[$P]]; int(idx[$P]); u[$P] % n",
        "V": "$W[idx]; a[idx, «idx¦$K»]; $W.take(idx)",
        "F": "w[idx[$Z]] @ w[$Z] + 0; w[«mask¦$V > $F»].sum() + 0",
        "I": "len($W[mask])",
        ";": """
            $W[idx[$Z]] «=¦+=» «$F¦$V[$Z]»; $W[$Z] = $W[idx[$Z]]; $W[«mask¦$V > $F»] «=¦*=» $M
            x[mask] = $V[mask]; u[idx[$P]] += 1; np.add.at(u, idx[$Z], 1); idx[$K] = $P
            a[[$O, 0]] = a[[0, $O]]; idx[$O], idx[0] = idx[0], idx[$O]; !idx[$K] += 1
        """,
    },
    "draws": {
        "R": """
            rng.random(); rng.«standard_normal¦normal¦standard_exponential»(); rng.uniform($M, 5)
            rng.normal($M, «1.0¦0.5»); rng.exponential(2.0); np.random.«random¦randn»()
            !rng.normal(0, $R)
        """,
        "I": "int(rng.«integers(10)¦integers(-5, 2**40)¦poisson(3.0)¦binomial(5, 0.3)»)",
        "N": """
            rng.integers(«9¦0, 5¦$S + 1¦1, 6, endpoint=True¦9, dtype="uint8"»); !rng.integers($I)
        """,
        "B": "rng.random() < «0.5¦$M»",
        "V": 'rng.«random¦standard_normal»(n«¦, dtype="float32"»); rng.uniform(-1, 1, n)',
        ";": """
            r += rng.random(); x[rng.integers(«¦0, »n)] «=¦+=» $F; $W[:] += rng.normal(size=n)
            if rng.random() < 0.5:⟦$X⟧; rng.shuffle(u); f = rng.choice(w)
        """,
    },
    "objects": {
        "I": 'COUNT; cell; box.count; table["count"]; items[$P]; len(«log¦own¦items»); own[«0¦-1»]',
        "R": 'SCALE; box.level; table["level"]; table.get($P, 0.5); WEIGHTS[$P % 3]; !table[$P]',
        "W": 'box.data; table["data"]',
        "F": "box.data[$K]; rows[$P % 2][$K]",
        "B": "$P in «table¦own»",
        ";": """
            «COUNT¦cell¦box.count¦table["count"]» «=¦+=» $I
            «SCALE¦box.level¦table["level"]» «=¦+=» $R; items[$K] «=¦+=» $I
            items[$O], items[0] = items[0], items[$O]; table[$P] = $R
            table[$O] = table.get($O, 0.0) + $R; box.data[$K] = $F; box.data = $W; own[-1] += $I
            rows[$P % 2][$K] += $F; box.extra = $Q; twin.count += 1↵k += box.count
        """,
    },
    "appends": {
        "I": "len(«log¦own»); own[«0¦-1¦len(own) // 2»]",
        ";": """
            log.append($Q); own.append($I); if $B:⟦«log¦own».append($I)⟧; log.append(($P, $Q))
            log.append(«$W[$Z]¦[$I, $R]¦$B¦None»); if len(own) > 1:⟦k = own.pop()⟧; own += [$I, $I]
        """,
    },
    "handlers": {
        ";": """
            try:⟦$X⟧except FAULTS as error:⟦log.append(error)⟧; try:⟦$X⟧finally:⟦h += 1⟧
            try:⟦«k = $I // ($P - 2)¦r = math.sqrt($M)»↵$X⟧except FAULTS:⟦$X⟧«¦else:⟦$X⟧»
            try:⟦f = x[$P + 2]↵$X⟧except IndexError:⟦$X⟧
            try:⟦if $D:⟦raise ValueError(k)⟧$X⟧except ValueError as error:⟦log.append(error)⟧
        """,
    },
    "opaque": {
        "I": "unknown($I); len(str($S)); sum(each * $S for each in range(3)); box.counted",
        "R": "sorted([$M, $M])[0]; sum([each * $M for each in WEIGHTS])",
        ";": """
            «print($P, $Q, file=stream)¦unknown($Q)»; if $D:⟦«print($Q, file=stream)¦unknown(k)»⟧
            if $D:⟦warnings.warn("late")⟧; if $D:⟦meddle(x)⟧; log.append(f"{k} {r:.2f}")
        """,
    },
}

#: These show an iteration that is run twice, and values that the next one overwrites.
TRACES = "h = (3 * h + «k¦$I¦$P» + 1) % 1009; s += «r¦$R» + 1; y[$K] += «f¦x[$K]¦1»; v[$K] += 1"
BRANCHES = "if $B:⟦$X⟧; if $B:⟦$X⟧; if $B:⟦$X⟧else:⟦$X⟧; if $B:⟦$X⟧elif $B:⟦$X⟧«¦else:⟦$X⟧»"

#: After `⇒` come the values that lie in range(n) in the body. `⤶` begins a line that shrinking
#: must leave with the one before it, or the loop would not end.
LOOPS = """
    for $L in range(n):⟦$Y⟧ ⇒ $L; for $L in range(«n¦0, n¦len(x)¦a.shape[0]¦np.int64(n)»):⟦$Y⟧ ⇒ $L
    for $L in range(n):⟦$Y⟧ ⇒ $L; for $L in range(1, n - 1):⟦$Y⟧ ⇒ $L, ($L + 1), ($L - 1)
    for $L in range(n - 1):⟦$Y⟧ ⇒ $L, ($L + 1); for $L in range(1, n):⟦$Y⟧ ⇒ $L, ($L - 1)
    for $L in «range(n - 1, -1, -1)¦reversed(range(n))¦range(n - 1, 0, -1)¦range(n)[::-1]»:⟦$Y⟧ ⇒ $L
    for $L in range(«0, 2 * n, 2¦2 * n - 1, 0, -2»):⟦$Y⟧ ⇒ ($L // 2)
    for $L in range(«1, 2 * n, step¦2 * n - 1, -1, -step»):⟦$Y⟧ ⇒ ($L // 2)
    for $L in range(«-n, 0¦-1, -n - 1, -1¦big, big + n¦k, k + n¦0, 3 * n, 3»):⟦$Y⟧ ⇒ ($L % n)
    for $L in range(n):⟦$Y↵$L = $I⟧ ⇒ $L; stop$L = n↵for $L in range(stop$L):⟦stop$L -= 1↵$Y⟧ ⇒ $L
    for $L, «f in enumerate($W)¦e in enumerate($T)»:⟦$Y⟧ ⇒ $L
    for $L, «row in enumerate(a)¦h in enumerate(items)»:⟦$Y⟧ ⇒ $L
    for $L, «f in enumerate(x, 1)¦(f, e) in enumerate(zip(y, u), start=1)»:⟦$Y⟧ ⇒ ($L - 1)
    for $L, «f in zip(range(n), $W)¦e, f in zip(range(n), u, reversed(y))»:⟦$Y⟧ ⇒ $L
    for f in «x¦$W¦reversed(x)¦x[1:]¦x.flat»:⟦«r += float(f)¦y[$K] += f¦x[$K] = f * $M»↵$Y⟧
    for «e in $T¦h in items¦h in reversed(items)¦row in a¦row in a.T¦q in mask¦c in z»:⟦$Y⟧
    for «f, e in zip(x, u)¦f, h in zip(y[1:], items)¦row, f in zip(a, x, strict=True)»:⟦$Y⟧
    for $L in «idx¦idx.tolist()¦list(range(n))»:⟦$Y⟧ ⇒ (int($L) % n); for _ in range(n):⟦$Y⟧
    $L = -1↵while $L < n - 1«¦¦ and not $D»:⟦⤶$L += 1↵$Y⟧ ⇒ $L
    $L = n↵while $L«¦ > 0»:⟦⤶$L -= 1↵$Y⟧ ⇒ $L
    $L = -1↵while True:⟦⤶$L += 1⤶if $L >= n: break↵$Y⟧ ⇒ $L
    $L, fuel$L = 0, n↵while $L < n and fuel$L:⟦⤶fuel$L -= 1↵$Y↵$L += «1¦1¦1 + bool($B)»⟧ ⇒ $L
    work$L = [0]↵for $L in work$L:⟦⤶if $L < n - 1: work$L.append($L + 1)↵$Y⟧ ⇒ $L
"""
#: Loops whose bounds depend on those around them.
INNER_LOOPS = """
    for $L in range(«$P¦$P + 1¦$P, n¦$P + 1, n¦$P, -1, -1¦$P % 2, n, 2¦0, n, $P + 1»):⟦$Y⟧ ⇒ $L
    for $L in range(«$P¦$P + 1¦$P, n¦n - 1, $P, -1¦max($P - 2, 0), min($P + 3, n)»):⟦$Y⟧ ⇒ $L
    for $L in range(«idx[$P]¦abs(idx[$P]), n¦$I % n¦$P % 3»):⟦$Y⟧ ⇒ $L
    for $L, f in enumerate($W[$Z]):⟦$Y⟧ ⇒ $L; for $L in «(0, 1, 2)¦[$P, 0]¦range(3)»:⟦$Y⟧ ⇒ $L
    for $L in «range(2)¦range(cube.shape[2])¦range(2, -1, -1)¦reversed(range(1, 3))»:⟦$Y⟧ ⇒ $L
    for $L in range(«2 + (k % 23 == 22)¦3 - (k % 23 == 22)¦$P // 2, $P // 2 + 2»):⟦$Y⟧ ⇒ $L
    for $L, q in «((0, 1), (1, -1.5))¦((2, True),)»:⟦$Y⟧ ⇒ $L; for $L in (-1, 1):⟦$Y⟧ ⇒ ($L % n)
    $L = $P↵while $L > 0 and $B:⟦⤶$L «-= 1¦//= 2»↵$Y⟧ ⇒ $L
"""
HELPER_LOOPS = """
    for $L in range(«2¦3¦k % 3»):⟦$Y⟧ ⇒ $L; for $L, f in enumerate(x[:2]):⟦$Y⟧ ⇒ $L
    $L = 3↵while $L and $B:⟦⤶$L -= 1↵$Y⟧ ⇒ $L
"""

#: Each raises or warns once `left` has counted down to zero, and some after that too.
FAULTS = """
    f = x[$P + n * (left == 0)]; x[$K], y[«n¦-n - 1» if left == 0 else $K] = $F, $F
    a[$K, «n - 1¦-n» «+¦-» (left == 0) * 2 * n] += $F; u[max(n - left, 0)] = $S
    h = items[max(n - left, 0)]; if left == 0:⟦idx[$P] = n⟧x[idx[$O]] += x[idx[$O - 1]]
    $W[idx + np.int64(n) * (left == 0)] = $F; k «+=¦=» $I «//¦%» left
    r «+=¦=» «$R¦$S» «/¦//¦%» «left¦float(left)»; c = $C / left; h = divmod($I, left)[1]
    r = math.«sqrt(left - 1)¦log(left)¦exp(710 - left)¦acos(1.01 - min(left, 9) / 9)»
    k = 1 << min(left - 1, 9)
    r = «2.0 ** (1024 - left)¦float(left) ** -1¦float(2 ** (1024 - left))»
    k = int(«inf¦nan» if left == 0 else $M); u[$K] = int(np.iinfo(u.dtype).max) + 1 - left
    e = np.«int8¦uint8»(1) + (256 if left == 0 else 1); k = 2**63 - left
    k = -2**63 + left - 1↵h = -k; k = (2**62 - left) * 2; q = «2¦-3» ** min(left - 1, 2)
    x[$K] «=¦+=» $F «/¦//¦%» left; e = $N «//¦%» «abs(left)¦np.int64(left)»
    f = np.sqrt(np.float64(left - 1))
    e = np.int«8(127¦32(2**31 - 1¦64(2**63 - 1» - abs(left)) + «1¦True»
    e = np.uint«8¦64»(abs(left)) - 1
    f = np.float«32(3e38¦64(1e308¦16(6e4») * (4 if left == 0 else 0.5)↵f = min(f, w[0])
    x[$K] = 1e300 * (left == 0); f = np.float64(1) / (np.float64(1) / left); flag = w[$K] / left > 0
    np.float64(0) / left; $W[$Z] «/=¦%=» left; $W[:] = $V + w / left; $T[:] //= abs(left)
    x[:2] = y[:2 + (left == 0)]; f = w[:abs(left)].max() + 0; assert left, k
    if left == 0:⟦raise KeyError($Q)⟧
    if left == 0:⟦«x.flags.writeable = False¦x = x[:1]¦k = None¦x = frozen(x + 1)»⟧x[$K] += k
"""

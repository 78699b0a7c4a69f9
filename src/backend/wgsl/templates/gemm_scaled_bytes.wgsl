/// Arithmetic::ScaledBytes for gemm.wgsl. A word holds the signed codes of four steps, and a vector of words has one
/// scale. The further hooks are left_scale(batch, row, k) and right_scale(batch, column, k).
//#section definitions
var<workgroup> left_scales: array<f32, ${rows} * ${down} * ${depth} * ${slices}>;
var<workgroup> right_scales: array<vec4f, ${columns} * ${across} * ${depth} * ${slices}>;

fn left_staged(words: vec4u, turn: u32) -> vec4u { return words; }
/// From four steps of four columns to a word for each column.
fn right_staged(words: vec4u) -> vec4u { return transpose_bytes(words); }

//#section stage
    for (var at = thread_id; at < RIGHT; at += THREADS) {
      left_scales[at] = left_scale(batch, min(top + i32(at / SPAN), m - 1), min(start + i32(at % SPAN), depth - 1)).x;
    }
    for (var at = thread_id; at < SPAN * WIDTH; at += THREADS) {
      right_scales[at] = right_scale(batch, min(left + i32(at % WIDTH), n - 1),
          min(start + i32(at / WIDTH), depth - 1));
    }
//#section multiply
        //#for j ${columns}
        let b_scale${j} = right_scales[k * WIDTH + ${j} * ACROSS + x];
        //#end
        //#for i ${rows}
        //#for j ${columns}
        var dots${i}_${j} = vec4i();
        //#end
        let a${i} = left_words(a_at + ${i} * DOWN * SPAN, word);
        //#for q ${words}
        let a${i}_${q} = a${i}[${q}];
        //#for j ${columns}
        dots${i}_${j} += byte_dots(a${i}_${q}, b${j}_${q});
        //#end
        //#end
        //#for j ${columns}
        sum${i}_${j} += left_scales[a_at + ${i} * DOWN * SPAN] * b_scale${j} * vec4f(dots${i}_${j});
        //#end
        //#end

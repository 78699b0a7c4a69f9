/// Arithmetic::Halves for attention.wgsl. The loads give vec4u: eight steps of a query or a key, or the values of two
/// keys. A run has at most 16 terms, and so is about as precise as a float16 score. A thread whose runs are too large or
/// too small for that computes them again in float32, from the same staged words.
//#section definitions
fn values_staged(loaded: vec4u) -> vec4u { return transpose_halves(loaded); }

/// Unlike a maximum, it keeps a NaN.
fn squares(a: mat4x4h, b: mat4x4h) -> f32 {
  var sum = vec4h();
  //#for i 4
  sum = fma(a[${i}], a[${i}], fma(b[${i}], b[${i}], sum));
  //#end
  return f32((sum.x + sum.y) + (sum.z + sum.w));
}

fn word_products(a: u32, b: vec4u) -> vec4f {
  return unpack2x16float(a) * mat4x2f(unpack2x16float(b.x), unpack2x16float(b.y), unpack2x16float(b.z),
      unpack2x16float(b.w));
}

//#section score
        var low = mat4x4h();
        var high = mat4x4h();
        for (var d = 0; d < DEPTH; d++) {
          //#if ${has_rest}
          if (start + d >= head) { break; }
          //#end
          let keys_at = u32(x * STRIDE + d);
          //#for q 4
          let k${q} = staged[keys_at + ${q} * ACROSS * STRIDE];
          //#end
          //#for i 4
          let q${i} = results[u32(y * STRIDE + d) + ${i} * DOWN * STRIDE];
          //#for w 4
          low[${i}] = fma(pair(q${i}[${w}]).xyxy, vec4(pair(k0[${w}]), pair(k1[${w}])), low[${i}]);
          high[${i}] = fma(pair(q${i}[${w}]).xyxy, vec4(pair(k2[${w}]), pair(k3[${w}])), high[${i}]);
          //#end
          //#end
        }
        // Precision is lost where the logits' parts are large, or where the scale magnifies what has underflowed.
        if (bitcast<u32>((squares(low, high) + 0x1p-4f) * ${scale} * ${scale}) < bitcast<u32>(128f)) {
          //#for i 4
          score${i} += folded_pairs(low[${i}], high[${i}]);
          //#end
        } else {
          for (var word = 0u; word < u32(4 * min(DEPTH, head - start)); word++) {
            var words = vec4u();
            //#for q 4
            words[${q}] = staged[u32((${q} * ACROSS + x) * STRIDE) + word / 4][word % 4];
            //#end
            //#for i 4
            score${i} += word_products(results[u32((${i} * DOWN + y) * STRIDE) + word / 4][word % 4], words);
            //#end
          }
        }
//#section weigh
    // Beside the block's own peak, no weight that matters is too small for float16.
    let base = max(peak_of_block, vec4f(LOWEST));
    let gain = exp(base - peak);
    //#for i 4
    let weight${i} = select(vec4f(), exp(score${i} - base[${i}]), is_key);
    let words${i} = vec2(pack2x16float(weight${i}.xy), pack2x16float(weight${i}.zw));
    //#end
    results[y * WEIGHTS_STRIDE + x] = vec4(words0.x, words1.x, words2.x, words3.x);
    results[(DOWN + y) * WEIGHTS_STRIDE + x] = vec4(words0.y, words1.y, words2.y, words3.y);
//#section sum
        //#for j ${columns}
        var low${j} = mat4x4h();
        var high${j} = mat4x4h();
        //#end
        for (var turn = 0; turn < BLOCK / 4; turn++) {
          //#for w 2
          let w${w} = results[u32(y * WEIGHTS_STRIDE + turn) + ${w} * DOWN * WEIGHTS_STRIDE];
          //#for j ${columns}
          let v${j}_${w} = staged[u32(turn * (2 * WIDTH) + x) + (${w} * WIDTH + ${j} * ACROSS)];
          //#for i 4
          low${j}[${i}] = fma(pair(w${w}[${i}]).xyxy, vec4(pair(v${j}_${w}.x), pair(v${j}_${w}.y)), low${j}[${i}]);
          high${j}[${i}] = fma(pair(w${w}[${i}]).xyxy, vec4(pair(v${j}_${w}.z), pair(v${j}_${w}.w)), high${j}[${i}]);
          //#end
          //#end
          //#end
        }
        //#for j ${columns}
        // From 2^-14 to what is finite.
        if (bitcast<u32>(squares(low${j}, high${j})) - 0x38800000 < 0x10000000) {
          //#for i 4
          sum${i}_${j} += gain[${i}] * folded_pairs(low${j}[${i}], high${j}[${i}]);
          //#end
        } else {
          for (var word = 0u; word < u32(min(BLOCK, keys - first + 1)) / 2; word++) {
            let weights = results[(word % 2 * DOWN + u32(y)) * WEIGHTS_STRIDE + word / 2];
            let values = staged[word * WIDTH + u32(${j} * ACROSS + x)];
            //#for i 4
            sum${i}_${j} += gain[${i}] * word_products(weights[${i}], values);
            //#end
          }
        }
        //#end

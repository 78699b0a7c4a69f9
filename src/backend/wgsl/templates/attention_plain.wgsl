/// Arithmetic::Plain for attention.wgsl.
//#section definitions
fn values_staged(loaded: vec4f) -> vec4f { return loaded; }

//#section score
        for (var d = 0; d < DEPTH; d++) {
          //#if ${has_rest}
          if (start + d >= head) { break; }
          //#end
          let keys_at = u32(x * STRIDE + d);
          //#for q 4
          let k${q} = staged[keys_at + ${q} * ACROSS * STRIDE];
          //#end
          let turned = transpose(mat4x4f(k0, k1, k2, k3));
          let queries_at = u32(y * STRIDE + d);
          //#for i 4
          let q${i} = results[queries_at + ${i} * DOWN * STRIDE];
          score${i} = score${i} + q${i}.x * turned[0] + q${i}.y * turned[1] + q${i}.z * turned[2] + q${i}.w * turned[3];
          //#end
        }
//#section weigh
    //#for i 4
    let weight${i} = select(vec4f(), exp(score${i} - peak[${i}]), is_key);
    results[(${i} * DOWN + y) * WEIGHTS_STRIDE + x] = weight${i};
    //#end
    const gain = vec4f(1);
//#section sum
        for (var turn = 0; turn < STAGED_VALUES / 4; turn++) {
          let weights_at = u32(y * WEIGHTS_STRIDE + part * (STAGED_VALUES / 4) + turn);
          //#for i 4
          let w${i} = results[weights_at + ${i} * DOWN * WEIGHTS_STRIDE];
          //#end
          let values_at = u32(turn * (4 * WIDTH) + x);
          //#for j ${columns}
          //#for q 4
          let v${j}_${q} = staged[values_at + (${q} * WIDTH + ${j} * ACROSS)];
          //#end
          //#for i 4
          sum${i}_${j} = sum${i}_${j} + w${i}.x * v${j}_0 + w${i}.y * v${j}_1 + w${i}.z * v${j}_2 + w${i}.w * v${j}_3;
          //#end
          //#end
        }

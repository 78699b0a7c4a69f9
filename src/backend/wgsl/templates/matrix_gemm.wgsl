/// A float16 product on subgroup matrices, with float32 sums. The hooks are those of gemm.wgsl. Subgroups lie in two
/// rows, and each has ${high} by ${wide} matrices of sums. A staged element is four float16 or two float32.
var<workgroup> staged: array<vec2u, ${shared_size}>;

${entry}  const SIDE = ${side};
  const SPAN = ${depth};
  // Rows are 16 bytes longer than their data, so that those of one matrix lie in different banks.
  const LEFT_STRIDE = SPAN + 2;
  const RIGHT_STRIDE = WIDTH + 2;
  const RIGHT = HEIGHT * LEFT_STRIDE;
  let depth = ${k};
  let first_row = subgroup % 2 * SIDE;
  let first_column = subgroup / 2 * ${wide} * SIDE / 4;
  //#for i ${high}
  //#for j ${wide}
  var sum${i}_${j} = Sums();
  //#end
  //#end

  // Each turn fetches one tile while it multiplies the one before, which at first is zeros.
  let stride = splits * SPAN;
  for (var start = split * SPAN; start < depth + stride; start += stride) {
    let k = start + i32(thread_id % SPAN);
    //#for i ${left_turns}
    let left_row${i} = i32(thread_id / SPAN) + ${i} * THREADS / SPAN;
    let next_left${i} = load_left(batch, min(top + left_row${i}, m - 1), min(k, depth - 1));
    //#end
    //#for i ${right_turns}
    let step${i} = y + ${i} * DOWN;
    let next_right${i} = load_right(batch, min(left + x, n - 1), min(start + (step${i} >> 2), depth - 1), step${i} & 3);
    //#end
    //#loop d ${matrices_deep}
      //#for i ${high}
      let a${i} = subgroupMatrixLoad<Left, row_major>(
        &staged, (first_row + ${i} * 2 * SIDE) * LEFT_STRIDE + u32(d) * SIDE / 4, LEFT_STRIDE);
      //#end
      //#for j ${wide}
      let b${j} = subgroupMatrixLoad<Right, row_major>(
        &staged, RIGHT + u32(d) * SIDE * RIGHT_STRIDE + first_column + ${j} * SIDE / 4, RIGHT_STRIDE);
      //#for i ${high}
      sum${i}_${j} = subgroupMatrixMultiplyAccumulate(a${i}, b${j}, sum${i}_${j});
      //#end
      //#end
    //#end
    workgroupBarrier();
    //#for i ${left_turns}
    staged[left_row${i} * LEFT_STRIDE + k - start] = select(vec2u(), halves(next_left${i}), k < depth);
    //#end
    //#for i ${right_turns}
    staged[RIGHT + step${i} * RIGHT_STRIDE + x] = select(vec2u(), halves(next_right${i}), start + (step${i} >> 2) < depth);
    //#end
    workgroupBarrier();
  }

  // No thread can look into a matrix, so the sums reach the epilogue through workgroup memory.
  const SUMS_STRIDE = 2 * WIDTH + 2;
  for (var band = 0; band < ${high}; band++) {
    //#for i ${high}
    if (band == ${i}) {
      //#for j ${wide}
      subgroupMatrixStore<row_major>(
        &staged, first_row * SUMS_STRIDE + 2 * first_column + ${j} * SIDE / 2, sum${i}_${j}, SUMS_STRIDE);
      //#end
    }
    //#end
    workgroupBarrier();
    //#for i ${store_turns}
    {
      let at = (y + ${i} * DOWN) * SUMS_STRIDE + 2 * x;
      let row = top + band * 2 * SIDE + y + ${i} * DOWN;
      let sums = bitcast<vec4f>(vec4u(staged[at], staged[at + 1]));
      store(batch, min(row, m - 1), min(left + x, n - 1), sums, (row < m) && (left + x < n));
    }
    //#end
    workgroupBarrier();
  }
}

/// The loop of gemm.wgsl with Staging::None. A split takes one stretch of the sum, since caches fetch whole lines.
  let stretch = (depth + splits - 1) / splits;
  for (var k = split * stretch; k < min(depth, (split + 1) * stretch); k++) {
    //#for j ${columns}
    //#for q 4
    let b${j}_${q} = load_right(batch, min(left + ${j} * ACROSS + x, n - 1), k, ${q});
    //#end
    //#end
    //#for i ${rows}
    let a${i} = load_left(batch, min(top + ${i} * DOWN + y, m - 1), k);
    //#for j ${columns}
    sum${i}_${j} = sum${i}_${j} + a${i}.x * b${j}_0 + a${i}.y * b${j}_1 + a${i}.z * b${j}_2 + a${i}.w * b${j}_3;
    //#end
    //#end
  }

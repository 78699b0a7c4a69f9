/// Adds step `k` of the staged factors to a thread's sums. A shader's compiler takes its time for each operation as
/// written, and longer for a signed one, so places are an unsigned start and a constant.
        let a_at = u32(y * SPAN + k);
        let b_at = u32(RIGHT + k * (4 * WIDTH) + x);
        //#for j ${columns}
        //#for q 4
        let b${j}_${q} = staged[b_at + (${q} * WIDTH + ${j} * ACROSS)];
        //#end
        //#end
        //#for i ${rows}
        let a${i} = staged[a_at + ${i} * DOWN * SPAN];
        //#for j ${columns}
        sum${i}_${j} = sum${i}_${j} + a${i}.x * b${j}_0 + a${i}.y * b${j}_1 + a${i}.z * b${j}_2 + a${i}.w * b${j}_3;
        //#end
        //#end

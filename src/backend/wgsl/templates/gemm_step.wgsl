/// Adds step `k` of the staged factors to a thread's sums.
        //#for j ${columns}
        //#for q 4
        let b${j}_${q} = staged[RIGHT + (k * 4 + ${q}) * WIDTH + ${j} * ACROSS + x];
        //#end
        //#end
        //#for i ${rows}
        let a${i} = staged[(${i} * DOWN + y) * SPAN + k];
        //#for j ${columns}
        sum${i}_${j} = sum${i}_${j} + a${i}.x * b${j}_0 + a${i}.y * b${j}_1 + a${i}.z * b${j}_2 + a${i}.w * b${j}_3;
        //#end
        //#end

/// Arithmetic::Plain for gemm.wgsl.
//#section definitions
fn left_staged(steps: ${vector}, turn: u32) -> ${vector} { return steps; }
fn right_staged(columns: ${vector}) -> ${vector} { return columns; }

//#section multiply
        //#for i ${rows}
        let a${i} = staged[a_at + ${i} * DOWN * SPAN];
        //#for j ${columns}
        sum${i}_${j} = sum${i}_${j} + a${i}.x * b${j}_0 + a${i}.y * b${j}_1 + a${i}.z * b${j}_2 + a${i}.w * b${j}_3;
        //#end
        //#end

/// What the templates on subgroup matrices share.
enable f16;
enable subgroups;
enable chromium_experimental_subgroup_matrix;
diagnostic(off, chromium.subgroup_matrix_uniformity);
diagnostic(off, subgroup_uniformity);

alias Left = subgroup_matrix_left<f16, ${side}, ${side}>;
alias Right = subgroup_matrix_right<f16, ${side}, ${side}>;
alias Sums = subgroup_matrix_result<f32, ${side}, ${side}>;

fn halves(value: vec4f) -> vec2u {
  return bitcast<vec2u>(vec4h(value));
}


export const MATRIX_FEATURES = ["shader-f16", "subgroups", "chromium-experimental-subgroup-matrix"] as GPUFeatureName[];

const probe = (side: number, threads: number) => `
enable f16; enable subgroups; enable chromium_experimental_subgroup_matrix;
diagnostic(off, chromium.subgroup_matrix_uniformity);
var<workgroup> staged: array<vec2u, 256>;
@compute @workgroup_size(${threads}) fn main(@builtin(subgroup_id) at: u32) {
  let a = subgroupMatrixLoad<subgroup_matrix_left<f16, ${side}, ${side}>, row_major>(&staged, at, 8);
  let b = subgroupMatrixLoad<subgroup_matrix_right<f16, ${side}, ${side}>, col_major>(&staged, at, 8);
  let sums = subgroupMatrixMultiplyAccumulate(a, b, subgroup_matrix_result<f32, ${side}, ${side}>());
  subgroupMatrixStore<row_major>(&staged, 0, sums, 8);
}`;

async function compiles(device: GPUDevice, code: string): Promise<boolean> {
  device.pushErrorScope("validation");
  const module = device.createShaderModule({ code });
  const steps = [device.popErrorScope(), device.createComputePipelineAsync({ layout: "auto", compute: { module } })];
  return (await Promise.allSettled(steps)).every(({ status }) => status === "fulfilled");
}

/**
 * The square subgroup matrices that multiply float16 and sum in float32. Their side is 0 if Kiln can use none. The
 * extension is a draft whose syntax still changes, so this tries the forms that the templates use.
 */
export async function usableMatrices(device: GPUDevice): Promise<{ side: number; subgroupSize: number }> {
  if (MATRIX_FEATURES.every((feature) => device.features.has(feature))) {
    const { subgroupMinSize, subgroupMaxSize: subgroupSize = Infinity } = device.adapterInfo;
    for (const side of subgroupMinSize === subgroupSize && subgroupSize <= 32 ? [16, 8] : []) {
      if (side <= subgroupSize && (await compiles(device, probe(side, subgroupSize)))) return { side, subgroupSize };
    }
  }
  return { side: 0, subgroupSize: 0 };
}

/// Combines a value across threads: by shuffles as far as a subgroup reaches, and beyond through workgroup memory.
/// The subgroup's size is a constant to the driver, which drops what that size does not need.
//#if ${has_own_values}
var<workgroup> ${values}: array<${type}, ${threads}>;
//#end

fn ${name}(own: ${type}, thread_id: u32, subgroup_size: u32) -> ${type} {
  var value = own;
  //#for bit ${shuffles}
  if ((${stride}u << ${bit}) < subgroup_size) {
    let other = subgroupShuffleXor(value, ${stride}u << ${bit});
    value = ${combined};
  }
  //#end
  if (${lanes} * ${stride} > subgroup_size) {
    let lane = thread_id / ${stride} % ${lanes};
    ${values}[thread_id] = value;
    workgroupBarrier();
    //#if ${followers}
    /// Two short loops with two barriers beat a tree with eight.
    if (lane < ${leaders}) {
      for (var i = 1u; i <= ${followers}; i++) {
        let other = ${values}[thread_id + i * (${leaders} * ${stride})];
        value = ${combined};
      }
      ${values}[thread_id] = value;
    }
    workgroupBarrier();
    //#end
    let first = thread_id - lane * ${stride};
    let apart = max(subgroup_size, ${stride});
    let count = u32(${span}) / apart;
    value = ${values}[first];
    for (var i = 1u; i < count; i++) {
      let other = ${values}[first + i * apart];
      value = ${combined};
    }
  }
  return value;
}


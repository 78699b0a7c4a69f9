#include "generate/decoder.h"

#include <algorithm>

#include "api/guard.h"
#include "api/load.h"
#include "api/task_driver.h"
#include "base/error.h"
#include "device/profile.h"
#include "exec/kv_cache.h"
#include "generate/edges.h"
#include "onnx/trace/boundary.h"
#include "runtime/run.h"
#include "runtime/signature.h"
#include "runtime/transfer.h"

namespace kiln {
namespace {

using generate::Cache;
using runtime::Access;
using runtime::is_cross_attention;
using runtime::Role;

std::optional<Tensor> find(const NamedTensors& tensors, const std::string& name) {
  const auto found = tensors.find(name);
  return found == tensors.end() ? std::nullopt : std::optional(found->second);
}

/// Null unless the tensor is a view that has grown along that axis.
std::optional<Tensor> shorter_view(const Tensor& tensor, int axis, int64_t length) {
  onnx::LiveTensor live = runtime::live_of(tensor);
  const int64_t rows = onnx::count_of({live.dims.begin(), live.dims.begin() + axis});
  const exec::BufferRef view = exec::shortened(runtime::buffer_of(live), rows, live.dims[axis], length);
  if (!view) return std::nullopt;
  live.dims[axis] = length;
  live.host.reset();
  runtime::set_buffer(live, view);
  return Access::make<Tensor>(std::move(live), runtime::status_of(tensor));
}

/// What the caller has given, with a mask of ones where an encoder's is left out.
host::Inputs encoder_inputs(const Session& encoder, const NamedTensors& given) {
  host::Inputs inputs;
  for (const ValueInfo& input : encoder.inputs()) {
    inputs.push_back(find(given, input.name));
    const std::optional<Tensor> tokens = find(given, "input_ids");
    if (!inputs.back() && tokens && input.name == "attention_mask")
      inputs.back() = runtime::integer_tensor(*input.dtype, tokens->shape(), {{1}});
  }
  return inputs;
}

std::optional<Tensor> from_encoder(const std::string& name, const Session& encoder, const host::Inputs& inputs,
                                   const std::vector<Tensor>& outputs) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (name == "encoder_" + encoder.inputs()[i].name) return inputs[i];
  }
  for (size_t i = 0; i < outputs.size(); ++i) {
    if (name == encoder.outputs()[i].name) return outputs[i];
  }
  const int cache = runtime::present_of(name, encoder.outputs());
  if (cache >= 0) return outputs[cache];
  return name == "encoder_hidden_states" ? std::optional(outputs[0]) : std::nullopt;
}

/// Whether an input is a cache of the decoder's own tokens, and not of the encoder's.
bool is_own_cache(const Decoder::State& decoder, size_t input) {
  return decoder.interface.roles[input] == Role::Cache && !is_cross_attention(decoder.session.inputs()[input]);
}

/// The output of the embeddings' model that a decoder's input takes, or -1.
int embedding_for(const Decoder::State& decoder, size_t input) {
  if (!decoder.embeddings) return -1;
  const std::vector<ValueInfo>& outputs = decoder.embeddings->outputs();
  const auto found = std::ranges::find(outputs, decoder.session.inputs()[input].name, &ValueInfo::name);
  if (found != outputs.end()) return static_cast<int>(found - outputs.begin());
  return decoder.interface.roles[input] == Role::Embeddings ? 0 : -1;
}

/// What else that model takes, such as an image's features, goes with the first step alone.
host::Inputs embedding_inputs(const Session& embeddings, const Tensor& tokens, const NamedTensors& given,
                              bool is_first) {
  host::Inputs inputs;
  for (const ValueInfo& input : embeddings.inputs()) {
    std::optional<Tensor>& tensor = inputs.emplace_back(is_first ? find(given, input.name) : std::nullopt);
    if (input.name == "input_ids") tensor = tokens;
    if (tensor) continue;
    std::vector<int64_t> shape;
    for (const Dimension& dimension : input.shape.value_or(std::vector<Dimension>(1)))
      shape.push_back(dimension.size.value_or(0));
    tensor = runtime::integer_tensor(*input.dtype, std::move(shape), {});
  }
  return inputs;
}

host::Inputs step_inputs(const Decoder::State& decoder, const Cache& cache, const Tensor& tokens, int64_t rows,
                         const std::vector<Tensor>& embedded) {
  host::Inputs inputs = cache.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Role role = decoder.interface.roles[i];
    if (role == Role::Tokens) inputs[i] = tokens;
    if (role > Role::Cache)
      inputs[i] = runtime::derived_input(decoder.session.inputs()[i], role, {cache.length, tokens.shape()[1], rows});
    if (const int output = embedding_for(decoder, i); output >= 0) inputs[i] = embedded[output];
  }
  return inputs;
}

}  // namespace

Decoder::State::State(const Session& session, const std::optional<Session>& encoder,
                      const std::optional<Session>& embeddings, std::optional<int64_t> context_length)
    : session(session),
      encoder(encoder),
      embeddings(embeddings),
      interface(session.inputs(), session.outputs()),
      context_length(runtime::positions_in(Access::state(session).program())),
      most_tokens(runtime::kPieceTokens),
      reads_prompts_whole(interface.has(Role::UsesCache)) {
  require(interface.has(Role::Cache),
          "expected a decoder with a cache, such as a merged one or one \"with past\"; its inputs are ",
          runtime::quoted_names(session.inputs()));
  require(embeddings || !interface.has(Role::Embeddings),
          "the decoder takes \"inputs_embeds\", so it needs the option embeddings: the model that makes them");
  const std::vector<ValueInfo>& inputs = embeddings ? embeddings->inputs() : session.inputs();
  const std::vector<Role> roles = runtime::DecoderInterface(inputs, {}).roles;
  const auto role = std::ranges::find(roles, Role::Tokens);
  require(role != roles.end(), "expected the input \"input_ids\", got ", runtime::quoted_names(inputs));
  const ValueInfo& tokens = inputs[role - roles.begin()];
  token_type = *tokens.dtype;
  if (tokens.shape && !tokens.shape->empty() && tokens.shape->back().size == 1) most_tokens = 1;
  if (!context_length) return;
  require(context_length > 1, "expected a context length from 2 up, got ", *context_length);
  this->context_length = std::min(*context_length, this->context_length.value_or(INT64_MAX));
}

Tensor Decoder::State::tensor_of(std::span<const int64_t> tokens) const {
  return runtime::integer_tensor(token_type, {1, std::ssize(tokens)}, tokens);
}

Task<Cache> Decoder::State::begin(const NamedTensors& given) {
  host::Inputs inputs;
  std::vector<Tensor> encoded;
  if (encoder) encoded = co_await api::run(*encoder, inputs = encoder_inputs(*encoder, given), {});
  Cache cache;
  for (const ValueInfo& input : session.inputs()) {
    const Role role = interface.roles[cache.inputs.size()];
    std::optional<Tensor>& tensor = cache.inputs.emplace_back(find(given, input.name));
    if (!tensor && encoder) tensor = from_encoder(input.name, *encoder, inputs, encoded);
    if (!tensor && role == Role::Cache) tensor = runtime::empty_input(input);
  }
  co_return cache;
}

Task<Tensor> Decoder::State::step(Cache& cache, Tensor tokens, int64_t rows, const NamedTensors& given) {
  std::vector<Tensor> outputs;
  if (embeddings)
    outputs = co_await api::run(*embeddings, embedding_inputs(*embeddings, tokens, given, cache.length == 0), {});
  outputs = co_await api::run(session, step_inputs(*this, cache, tokens, rows, outputs), {});
  for (size_t i = 0; i < cache.inputs.size(); ++i) {
    const int present = interface.presents[i];
    if (present >= 0 && (cache.length == 0 || !is_cross_attention(session.inputs()[i])))
      cache.inputs[i] = outputs[present];
  }
  cache.length += tokens.shape()[1];
  co_return outputs[0];
}

bool Decoder::State::can_shorten(const Cache& cache) const {
  for (size_t i = 0; i < cache.inputs.size(); ++i) {
    if (!is_own_cache(*this, i)) continue;
    const int axis = runtime::growing_axis(session.inputs()[i]);
    const std::vector<int64_t>& shape = cache.inputs[i]->shape();
    if (axis < 0 || axis >= std::ssize(shape) || shape[axis] != cache.length) return false;
  }
  return true;
}

Task<> Decoder::State::shorten(Cache& cache, int64_t length) {
  host::Inputs inputs = cache.inputs;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!is_own_cache(*this, i)) continue;
    const Tensor whole = *inputs[i];
    const int axis = runtime::growing_axis(session.inputs()[i]);
    inputs[i] = shorter_view(whole, axis, length);
    if (inputs[i]) continue;
    std::vector<Tensor> operands{whole};
    for (const int64_t number : {int64_t{0}, length, int64_t{axis}})
      operands.push_back(runtime::integer_tensor(DType::Int64, {1}, {{number}}));
    const host::Operator slice{
        .type = "Slice", .inputs = {{"cache"}, {"start"}, {"end"}, {"axis"}}, .outputs = {"part"}};
    inputs[i] = (co_await apply(slice, std::move(operands)))[0];
  }
  cache = {length, std::move(inputs)};
}

Task<std::vector<Tensor>> Decoder::State::apply(host::Operator model, std::vector<Tensor> inputs) {
  const Session::State& active = Access::state(api::active(session));
  std::string key = cat(runtime::name_of(active.backend()), model.type, model.outputs);
  auto tensor = inputs.begin();
  for (ValueInfo& input : model.inputs) {
    if (!input.name.empty()) key += cat(input.name, *(input.dtype = tensor++->dtype()));
  }
  for (const auto& [name, value] : model.attributes) key += cat(name, value);
  auto known = operators_.find(key);
  if (known == operators_.end()) {
    const SessionOptions options{
        .backend = active.backend(),
        .device = active.device,
        .threads = active.cpu_threads,
        .device_profile = active.backend() == Backend::Gpu ? std::string(active.target.profile->name) : "",
        .tune = false};
    known = operators_.emplace(key, Access::make<Session>(onnx::load(api::reader_of(model)()), options)).first;
  }
  co_return (co_await runtime::run(known->second, std::move(inputs), {})).outputs;
}

std::vector<ValueInfo> Decoder::inputs() const {
  std::vector<ValueInfo> inputs = state_->encoder ? state_->encoder->inputs() : std::vector<ValueInfo>();
  for (const ValueInfo& input : state_->embeddings ? state_->embeddings->inputs() : std::vector<ValueInfo>()) {
    if (input.name != "input_ids") inputs.push_back(input);
  }
  for (size_t i = 0; i < session().inputs().size(); ++i) {
    if (state_->interface.roles[i] == Role::Other && embedding_for(*state_, i) < 0)
      inputs.push_back(session().inputs()[i]);
  }
  return inputs;
}

const Session& Decoder::session() const { return state_->session; }
std::optional<int64_t> Decoder::context_length() const { return state_->context_length; }

std::unique_ptr<host::DriverFor<Session>> host::start_decoder_load(std::shared_ptr<const Source> model,
                                                                   const SessionOptions& options, KvCache kv_cache,
                                                                   const OpenGpu& open_gpu) {
  const api::ModelReader read = generate::with_edges(api::reader_of(std::move(model), options), options, kv_cache);
  return api::start(api::load(read, options, open_gpu), {}, options.device);
}

Decoder host::make_decoder(const Session& session, const std::optional<Session>& encoder,
                           const std::optional<Session>& embeddings, std::optional<int64_t> context_length) {
  return Access::make<Decoder>(session, encoder, embeddings, context_length);
}

}  // namespace kiln

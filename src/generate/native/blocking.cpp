// The parts of generation that block or need files.
#include "api/native/background_thread.h"
#include "api/native/load_file.h"
#include "generate/edges.h"
#include "generate/generation.h"
#include "runtime/driver.h"

namespace kiln {

Decoder Decoder::from_file(const std::string& path, const DecoderOptions& options) {
  const auto part = [&](const std::string& file) {
    return file.empty() ? std::nullopt : std::optional(Session::from_file(file, options.session));
  };
  const Session session = api::load_file(path, options.session, [&](const api::ModelReader& read) {
    return generate::with_edges(read, options.session, options.kv_cache);
  });
  return host::make_decoder(session, part(options.encoder), part(options.embeddings), options.context_length);
}

std::vector<Token> Conversation::generate(std::vector<int64_t> prompt, const GenerateOptions& options) const {
  using Stage = host::Stage;
  const Session& session = state_->decoder->session;
  generate::Generation generation(*this, std::move(prompt), options);
  std::vector<Token> tokens;
  for (Stage stage{}; (stage = generation.stage()) != Stage::Done;) {
    std::vector<uint32_t> allowed =
        stage == Stage::Sample && options.allowed ? options.allowed() : std::vector<uint32_t>();
    const auto [read, total, token, ends_choice] =
        runtime::finish(session, generation.advance(std::move(allowed)), options.is_aborted);
    if (stage == Stage::Read && options.on_progress) options.on_progress(read, total);
    if (!token) continue;
    tokens.push_back(*token);
    api::BackgroundThread::start(session);
    if (options.on_token && !options.on_token(*token)) break;
  }
  return tokens;
}

}  // namespace kiln

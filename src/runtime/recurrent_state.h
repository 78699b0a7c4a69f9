#pragma once

#include "kiln/kiln.h"

namespace kiln::runtime {

/// The positions of the outputs that a run is to give, in order. None stands for all.
using OutputChoice = std::vector<int>;

/// The outputs that are fed back to the next run. A run ends before the GPU has shown whether it worked, so what each
/// one leaves is a generation, and the one before stays until the new one is known to be sound.
class RecurrentState {
 public:
  /// Counts from 1.
  using Generation = uint32_t;

  RecurrentState() = default;
  /// `links` is as SessionOptions::state. Refuses what does not fit the session.
  RecurrentState(const Session& session, const std::map<std::string, std::string>& links);

  bool empty() const { return links_.empty(); }
  bool has_output(int position) const;
  bool has_input(int position) const;
  /// The same choice, with the outputs that are state.
  OutputChoice with_state(const OutputChoice& choice) const;

  /// Fills the gaps among a run's inputs with the state. Any other gap is an error.
  std::vector<Tensor> complete(const std::vector<ValueInfo>& declared, std::vector<std::optional<Tensor>> given);
  /// What the input at `position` is to get, or null where it is no state or no run has made it.
  const Tensor* find(int position) const;
  /// Makes a generation of the state among `outputs`, which follow `choice`, and gives the others.
  std::vector<Tensor> keep(std::vector<Tensor> outputs, const OutputChoice& choice = {});
  /// 0 for none.
  Generation latest() const { return kept_.empty() ? 0 : kept_.back().generation; }
  /// One of the latest generation's tensors, which share their status.
  const Tensor& latest_tensor() const { return kept_.back().tensors.front(); }

  /// The host's word on the run that made a generation. What its kernels record counts besides.
  void settle(Generation generation, bool is_sound);
  /// Drops the generations that are known to have failed, and those before one that is known to be sound.
  void prune();
  void reset() { kept_.clear(); }

 private:
  struct Link {
    int output = 0;
    int input = 0;
  };
  struct Kept {
    Generation generation = 0;
    /// In the order of the outputs, like `links_`.
    std::vector<Tensor> tensors;
    /// Absent until it is settled.
    std::optional<bool> is_sound;
  };

  std::vector<Link> links_;
  int output_count_ = 0;
  /// The latest last.
  std::vector<Kept> kept_;
  Generation generations_ = 0;
};

}  // namespace kiln::runtime

// Part of cuhold.hpp: pools, jobs and tickets.

#ifndef CUHOLD_JOBS_HPP
#define CUHOLD_JOBS_HPP

#include <string>
#include <string_view>
#include <vector>

#include "code.hpp"
#include "launch.hpp"
#include "memory.hpp"
#include "watch.hpp"

namespace cuhold {

// In a step, these stand for what each run has of its own.
inline cuhold_arg input(uint32_t index) noexcept { return cuhold_arg_input(index); }
inline cuhold_arg output(uint32_t index) noexcept { return cuhold_arg_output(index); }
inline cuhold_arg scratch(uint32_t index) noexcept { return cuhold_arg_scratch(index); }
inline cuhold_arg scalar(uint32_t index) noexcept { return cuhold_arg_scalar(index); }

// cuhold_step, holding its own name and arguments.
struct Step {
  std::string kernel;
  // All zeros for a function.
  cuhold_launch_config config;
  std::vector<Argument> args{};
};

// A step that calls a library's function.
inline Step function_step(std::string function, std::vector<Argument> args = {}) {
  return {std::move(function), cuhold_launch_config{}, std::move(args)};
}

// cuhold_formula, holding its own text.
struct Formula {
  uint32_t of, index;
  std::string text;
};

// cuhold_run. Only the inputs' bytes are borrowed, until submit returns; and pinned memory, until the run has ended.
struct Run {
  std::vector<cuhold_input> inputs{};
  std::vector<uint64_t> output_bytes{}, scratch_bytes{};
  std::vector<Argument> scalars{};
  std::vector<Dimensions> grids{};
  // The inputs and outputs past the end of these are not pinned.
  std::vector<cuhold_place> pinned_inputs{}, pinned_outputs{};

  // Adds an input or an output that lies in memory from the pool's alloc_pinned.
  Run &input(PinnedRef pinned, uint64_t offset, uint64_t bytes) {
    pinned_inputs.resize(inputs.size());
    pinned_inputs.push_back({pinned, offset});
    inputs.push_back({nullptr, bytes});
    return *this;
  }
  Run &output(PinnedRef pinned, uint64_t offset, uint64_t bytes) {
    pinned_outputs.resize(output_bytes.size());
    pinned_outputs.push_back({pinned, offset});
    output_bytes.push_back(bytes);
    return *this;
  }
};

struct TicketRef : Watchable<cuhold_ticket> {
  using Watchable::Watchable;
  void wait(uint32_t timeout_ms = default_timeout_ms) const { check(cuhold_ticket_wait(handle_, timeout_ms)); }
  // What wait(0) would throw, or OK. TIMEOUT: the run has no result yet.
  cuhold_status poll() const noexcept { return cuhold_ticket_wait(handle_, 0); }
  void read(uint32_t index, uint64_t offset, void *to, uint64_t bytes) const {
    check(cuhold_ticket_read(handle_, index, offset, to, bytes));
  }
  void write(uint32_t index, const void *from, uint64_t bytes) const {
    check(cuhold_ticket_write(handle_, index, from, bytes));
  }
  void cancel() const { check(cuhold_ticket_cancel(handle_)); }
};

using Ticket = Owner<TicketRef>;

struct JobRef : Ref<cuhold_job> {
  using Ref::Ref;
  // Destroying the ticket cancels the run.
  [[nodiscard]] Ticket submit(const Run &from, uint32_t timeout_ms = default_timeout_ms) const {
    return start(cuhold_job_submit, from, timeout_ms);
  }
  [[nodiscard]] Ticket begin(const Run &from, uint32_t timeout_ms = default_timeout_ms) const {
    return start(cuhold_job_begin, from, timeout_ms);
  }

private:
  Ticket start(decltype(&cuhold_job_submit) call, const Run &from, uint32_t timeout_ms) const {
    auto pinned_inputs = from.pinned_inputs, pinned_outputs = from.pinned_outputs;
    if (!pinned_inputs.empty()) pinned_inputs.resize(from.inputs.size());
    if (!pinned_outputs.empty()) pinned_outputs.resize(from.output_bytes.size());
    const auto scalars = detail::arguments(from.scalars);
    std::vector<uint32_t> grids;
    for (const Dimensions &grid : from.grids) grids.insert(grids.end(), {grid.x, grid.y, grid.z});
    cuhold_run run = CUHOLD_RUN_INIT;
    run.inputs = from.inputs.data(), run.input_count = from.inputs.size();
    run.output_bytes = from.output_bytes.data(), run.output_count = from.output_bytes.size();
    run.scratch_bytes = from.scratch_bytes.data(), run.scratch_count = from.scratch_bytes.size();
    run.scalars = scalars.data(), run.scalar_count = scalars.size();
    run.grids = grids.data(), run.grid_count = from.grids.size();
    run.pinned_inputs = pinned_inputs.empty() ? nullptr : pinned_inputs.data();
    run.pinned_outputs = pinned_outputs.empty() ? nullptr : pinned_outputs.data();
    return Ticket(detail::output<cuhold_ticket>(call, handle_, &run, timeout_ms));
  }
};

using Job = Owner<JobRef>;

// cuhold_named_job, holding its own name.
struct NamedJob {
  std::string name;
  JobRef job;
};

// A constant or an object of a pool's, as the argument that stands for it in that pool's steps and objects. It is not
// an owner: the pool keeps the thing until close() is called on any copy.
class PoolItem : public cuhold_arg {
public:
  PoolItem(cuhold_arg argument, cuhold_pool pool, uint32_t index) noexcept
      : cuhold_arg(argument), pool_(pool), index_(index) {}
  uint32_t index() const noexcept { return index_; }
  // cuhold_pool_close_index
  void close() const { check(cuhold_pool_close_index(pool_, index_)); }

protected:
  cuhold_pool pool_;
  uint32_t index_;
};

struct Constant : PoolItem {
  Constant(cuhold_pool pool, uint32_t index) noexcept : PoolItem(cuhold_arg_constant(index), pool, index) {}
  // As an argument: a pointer this many bytes into the constant.
  cuhold_arg at(uint64_t offset) const noexcept { return cuhold_arg_constant_at(index_, offset); }
  // cuhold_pool_constant_write. The write goes on if its ticket is destroyed.
  Ticket write(uint64_t offset, const void *data, uint64_t bytes, uint32_t timeout_ms = default_timeout_ms) const {
    return Ticket(
        detail::output<cuhold_ticket>(cuhold_pool_constant_write, pool_, index_, offset, data, bytes, timeout_ms));
  }
  // The writes between these two take one turn. Destroying the ticket before the end gives them up.
  [[nodiscard]] Ticket begin_write() const {
    return Ticket(detail::output<cuhold_ticket>(cuhold_pool_constant_begin_write, pool_, index_));
  }
  void end_write() const { check(cuhold_pool_constant_end_write(pool_, index_)); }
};

struct PoolRef : Watchable<cuhold_pool> {
  using Watchable::Watchable;
  cuhold_pool_info describe() const { return detail::record<cuhold_pool_info>(cuhold_pool_describe, handle_); }
  cuhold_health health(uint32_t member) const {
    return detail::record<cuhold_health>(cuhold_pool_health, handle_, member);
  }
  void trim() const { check(cuhold_pool_trim(handle_)); }
  [[nodiscard]] Pinned alloc_pinned(uint64_t bytes) const {
    return Pinned(detail::output<cuhold_pinned>(cuhold_pool_pinned_alloc, handle_, bytes));
  }

  void load(const void *image, uint64_t bytes) const { check(cuhold_pool_load(handle_, image, bytes)); }
  void load(std::string_view image) const { load(image.data(), image.size()); }
  void compile(std::string_view source, const CompileOptions &options = {}) const {
    detail::compile(source, options, [&](auto... inputs) { return cuhold_pool_compile(handle_, inputs...); });
  }
  [[nodiscard]] Constant constant(const void *data, uint64_t bytes) const {
    return {handle_, detail::output<uint32_t>(cuhold_pool_constant, handle_, data, bytes)};
  }
  [[nodiscard]] Constant constant_alloc(uint64_t bytes) const {
    return {handle_, detail::output<uint32_t>(cuhold_pool_constant_alloc, handle_, bytes)};
  }
  void load_library(const std::string &path) const { check(cuhold_pool_load_library(handle_, detail::c_text(path))); }
  void unload(const char *name) const { check(cuhold_pool_unload(handle_, name)); }
  [[nodiscard]] PoolItem object(const char *function, const std::vector<Argument> &args = {}) const {
    const auto all = detail::arguments(args);
    const auto index = detail::output<uint32_t>(cuhold_pool_object, handle_, function, all.data(), all.size());
    return {cuhold_arg_pool_object(index), handle_, index};
  }
  void prepare_global(const char *name, uint64_t bytes) const {
    check(cuhold_pool_prepare_global(handle_, name, bytes));
  }
  void set_global(const char *name, const void *value, uint64_t bytes) const {
    check(cuhold_pool_set_global(handle_, name, value, bytes));
  }

  Job create_job(const std::vector<Step> &steps, const std::vector<Formula> &formulas = {}) const {
    std::vector<std::vector<cuhold_arg>> arguments;
    std::vector<cuhold_step> list;
    arguments.reserve(steps.size());
    for (const Step &step : steps) {
      const auto &args = arguments.emplace_back(detail::arguments(step.args));
      const cuhold_launch_config *config = step.config.struct_size != 0 ? &step.config : nullptr;
      list.push_back({detail::c_text(step.kernel), config, args.data(), args.size()});
    }
    std::vector<cuhold_formula> texts;
    for (const Formula &formula : formulas) texts.push_back({formula.of, formula.index, detail::c_text(formula.text)});
    return Job(detail::output<cuhold_job>(cuhold_job_create_with_formulas, handle_, list.data(), list.size(),
                                          texts.data(), texts.size()));
  }

  void listen(const std::string &path, const std::vector<NamedJob> &jobs,
              const cuhold_listen_options &options = CUHOLD_LISTEN_OPTIONS_INIT) const {
    check(cuhold_pool_listen(handle_, detail::c_text(path), named(jobs).data(), jobs.size(), &options));
  }
  // With no path: only for the children that are forked from now on.
  void listen(const std::vector<NamedJob> &jobs,
              const cuhold_listen_options &options = CUHOLD_LISTEN_OPTIONS_INIT) const {
    check(cuhold_pool_listen(handle_, nullptr, named(jobs).data(), jobs.size(), &options));
  }
  void stop_listening() const { check(cuhold_pool_stop_listening(handle_)); }
  void publish(const std::vector<NamedJob> &jobs) const {
    check(cuhold_pool_publish(handle_, named(jobs).data(), jobs.size()));
  }
  // cuhold_pool_list_clients
  std::vector<cuhold_client_info> clients() const {
    return detail::list<const cuhold_client_info *>(cuhold_pool_list_clients, handle_, [](auto *one) { return *one; });
  }

private:
  static std::vector<cuhold_named_job> named(const std::vector<NamedJob> &jobs) {
    std::vector<cuhold_named_job> list;
    for (const auto &[name, job] : jobs) list.push_back({detail::c_text(name), job});
    return list;
  }
};

using Pool = Owner<PoolRef>;

} // namespace cuhold

#endif

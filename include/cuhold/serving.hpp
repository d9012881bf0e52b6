// Part of cuhold.hpp: running the jobs of a pool that another process serves.

#ifndef CUHOLD_SERVING_HPP
#define CUHOLD_SERVING_HPP

#include <string>
#include <vector>

#include "jobs.hpp"

namespace cuhold {

struct RemoteRef : Watchable<cuhold_remote> {
  using Watchable::Watchable;
  // The job keeps the connection open.
  Job job(const std::string &name) const {
    return Job(detail::output<cuhold_job>(cuhold_remote_job, handle_, detail::c_text(name)));
  }
  // cuhold_remote_list_jobs
  std::vector<std::string> jobs() const {
    return detail::list<const char *>(cuhold_remote_list_jobs, handle_, [](auto *name) { return std::string(name); });
  }
};

using Remote = Owner<RemoteRef>;

} // namespace cuhold

#endif

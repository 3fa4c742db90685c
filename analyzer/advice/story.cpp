#include "analyzer/advice/story.h"

#include "analyzer/report/frames.h"

namespace gpumem::advice {

bool Story::is_programs(const Sighting& sighting) const {
  return report::is_programs_python({"", variable(sighting).file, {}, {}, "python"});
}

const Work& Story::work_at(Time time) const {
  static const Work none;
  const auto after = std::ranges::upper_bound(works, time, {}, &Work::begin);
  return after != works.begin() ? after[-1] : none;
}

Time Story::last_blind_launch(Time from, Time until) const {
  const auto after = std::ranges::lower_bound(blind_launches, until);
  return after != blind_launches.begin() && after[-1] > from ? after[-1] : 0;
}

}  // namespace gpumem::advice

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/exceptions.h>
#include <yaml-cpp/parser.h>

#include <charconv>
#include <istream>
#include <map>
#include <utility>

#include "analyzer/base/strings.h"
#include "analyzer/document/yaml.h"
#include "gpumem/base/printable.h"

namespace gpumem {
namespace {

// Takes each byte that is not valid UTF-8 for Latin-1.
std::string with_latin1_mended(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    const Character next = first_character(text);
    put_utf8(next.length > 0 ? next.code : static_cast<unsigned char>(text[0]),
             [&](char byte) { out += byte; });
    text.remove_prefix(std::max(next.length, size_t{1}));
  }
  return out;
}

// An alias is a copy, so a few lines could ask for any amount of memory.
constexpr size_t kMostCopied = size_t{16} << 20;
constexpr size_t kMostAnchored = 1'000'000;

template <class Number>
bool reads_as(const std::string& text, Json& json) {
  Number number{};
  std::from_chars(text.data(), text.data() + text.size(), number);
  if (std::to_string(number) != text) return false;
  json = number;
  return true;
}

Json plain_scalar(const std::string& text) {
  Json json = text;
  if (reads_as<uint64_t>(text, json) || reads_as<int64_t>(text, json)) return json;
  const std::string word = text.size() <= 5 ? lower_case(text) : "";
  return word == "true" || word == "false" ? Json(word == "true") : json;
}

class Events : public YAML::EventHandler {
 public:
  explicit Events(TreeBuilder& tree) : tree_(tree) {}

  void OnDocumentStart(const YAML::Mark& /*mark*/) override {}
  void OnDocumentEnd() override {}

  void OnNull(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    if (tree_.depth() > 0) scalar(mark, anchor, "null", nullptr);
  }
  void OnScalar(const YAML::Mark& mark, const std::string& tag, YAML::anchor_t anchor,
                const std::string& bytes) override {
    // yaml-cpp 0.7 gives Latin-1 for the escapes \N and \_, and old Windows editors save it.
    const std::string text = with_latin1_mended(bytes);
    const bool typed = tag == "?" || tag.ends_with(":int") || tag.ends_with(":bool");
    scalar(mark, anchor, text, typed ? plain_scalar(text) : Json(text));
  }
  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    move_to(mark);
    const auto found = anchored_.find(anchor);
    if (found == anchored_.end()) throw BadText{"an alias lies within its anchor", tree_.offset};
    copy(found->second);
  }

  void OnSequenceStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open(mark, anchor, Json::array());
  }
  void OnMapStart(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open(mark, anchor, Json::object());
  }
  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  void move_to(const YAML::Mark& mark) {
    // A mark has 32 bits.
    tree_.offset += static_cast<int32_t>(static_cast<uint32_t>(mark.pos) - tree_.offset);
    if (tree_.depth() == 0 && std::exchange(has_root_, true))
      throw BadText{"a second document begins", tree_.offset};
  }

  void scalar(const YAML::Mark& mark, YAML::anchor_t anchor, const std::string& text, Json value) {
    move_to(mark);
    if (anchor != YAML::NullAnchor) anchored_[anchor] = value;
    if (tree_.wants_key()) return tree_.key(text);
    tree_.add(std::move(value));
  }

  void open(const YAML::Mark& mark, YAML::anchor_t anchor, Json container) {
    move_to(mark);
    tree_.open(std::move(container));
    open_anchors_.emplace_back(anchor, tree_.values());
  }

  void close() {
    Json& closed = tree_.close();
    if (closed.contains("<<")) merge(closed);
    const auto [anchor, values_before] = open_anchors_.back();
    open_anchors_.pop_back();
    if (anchor == YAML::NullAnchor) return tree_.shrink(closed);
    anchored_values_ += tree_.values() - values_before;
    if (anchored_values_ > kMostAnchored) throw BadText{"its anchors hold too much", tree_.offset};
    anchored_[anchor] = closed;
  }

  // Piece by piece, so that the tree's limits hold.
  void copy(const Json& value) {
    copied_ += 64 + (value.is_string() ? value.get_ref<const std::string&>().size() : 0);
    if (copied_ > kMostCopied) throw BadText{"its aliases repeat too much", tree_.offset};
    if (value.is_string() && tree_.wants_key()) return tree_.key(value);
    if (!value.is_structured()) return tree_.add(value);
    tree_.open(Json(value.type()));
    for (const auto& member : value.items()) {
      if (value.is_object()) copy(member.key());
      copy(member.value());
    }
    tree_.close();
  }

  void merge(Json& object) const {
    Json sources = std::move(object["<<"]);
    object.erase("<<");
    if (!sources.is_array()) sources = Json::array({sources});
    for (const Json& source : sources) {
      if (!source.is_object()) throw BadText{"'<<' merges only mappings", tree_.offset};
      for (const auto& member : source.items()) object.emplace(member.key(), Json(member.value()));
    }
  }

  TreeBuilder& tree_;
  bool has_root_ = false;
  std::vector<std::pair<YAML::anchor_t, size_t>> open_anchors_;  // with the values before each
  size_t anchored_values_ = 0;
  std::map<YAML::anchor_t, Json> anchored_;
  size_t copied_ = 0;
};

// yaml-cpp holds all the tokens of a [...] or {...} before it gives the first, at about a hundred
// times their size. So the text ends early if it reads too far ahead.
class ShortLead : public std::streambuf {
 public:
  ShortLead(std::string_view text, const MoreText& more, const TreeBuilder& tree)
      : unread_(text), more_(more), tree_(tree) {}

  void refuse_if_cut() const {
    if (is_cut_) throw BadText{"a text, a [...] or a {...} is longer than 2 MiB", cut_after_};
  }

 private:
  int_type underflow() override {
    constexpr size_t kLongestLead = size_t{2} << 20;
    if (!is_cut_) cut_after_ = tree_.offset;
    is_cut_ |= !has_ended_ && given_ > tree_.offset + kLongestLead;
    if (is_cut_ || has_ended_) return traits_type::eof();
    piece_ = unread_.substr(0, 4096);
    unread_.remove_prefix(piece_.size());
    if (unread_.empty() && more_) unread_ = more_();
    has_ended_ = unread_.empty();
    // yaml-cpp would let the end of the file close a quote, but not the start of a document. This
    // is no piece of its own, since yaml-cpp puts the first four bytes back.
    if (has_ended_) piece_ += piece_.ends_with('\n') ? "---\n" : "\n---\n";
    given_ += piece_.size();
    setg(piece_.data(), piece_.data(), piece_.data() + piece_.size());
    return traits_type::to_int_type(piece_[0]);
  }

  std::string piece_;
  std::string_view unread_;
  bool has_ended_ = false;
  const MoreText& more_;
  const TreeBuilder& tree_;
  size_t given_ = 0;
  size_t cut_after_ = 0;
  bool is_cut_ = false;
};

// yaml-cpp would take some of these for part of the text before them.
void refuse_tabs(const std::string& text) {
  for (size_t line = 0; line < text.size();
       line = std::min(text.find('\n', line), text.size()) + 1) {
    const size_t first = text.find_first_not_of(" \t", line);
    if (first == std::string::npos || text[first] == '\n' || text[first] == '#') continue;
    if (std::string_view(text).substr(line, first - line).find('\t') != std::string_view::npos)
      throw BadText{"YAML is indented with spaces, not tabs", line};
  }
}

}  // namespace

void parse_yaml(const std::string& text, TreeBuilder& tree, const MoreText& more) {
  refuse_tabs(text);
  ShortLead source(text, more, tree);
  std::istream stream(&source);
  Events events(tree);
  try {
    YAML::Parser parser(stream);
    // On a stray comma it would find empty documents for ever.
    for (int documents = 0; parser.HandleNextDocument(events); ++documents) {
      if (documents == 8) throw BadText{"it is not valid YAML", tree.offset};
    }
    source.refuse_if_cut();
  } catch (const BadText&) {
    source.refuse_if_cut();
    throw;
  } catch (const YAML::Exception& error) {
    source.refuse_if_cut();
    if (more) throw BadText{"it is not valid YAML: " + error.msg, tree.offset};
    if (error.msg == YAML::ErrorMsg::DOC_IN_SCALAR)
      throw BadText{"it is not valid YAML: a quote is never closed", text.find_last_of("\"'")};
    const bool star = error.msg.find("anchor") != std::string::npos ||
                      error.msg.find("alias") != std::string::npos;
    const size_t offset = std::min<size_t>(std::max(error.mark.pos, 0), text.size());
    const std::string rest =
        text.substr(offset, std::min<size_t>(text.find('\n', offset) - offset, 30));
    throw BadText{"it is not valid YAML: " + error.msg +
                      (rest.empty() ? "" : ", at '" + rest + "'") +
                      (star ? "; put quotes around a pattern that begins with *" : ""),
                  offset};
  }
}

}  // namespace gpumem

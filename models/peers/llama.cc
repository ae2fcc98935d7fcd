// llama.cpp, as a program that answers each line of its input with one line.
//
//   llama quantize FROM TO TYPE
//   llama MODEL THREADS FLASH_ATTENTION
//
//   tokenize FILE        the tokens of the file's text
//   loss TOKEN...        the mean negative log-probability of each token after the first
//   time KEPT COUNT N    the seconds for N batches of COUNT tokens after the first KEPT, with the best next
//                        token of each. If it has read fewer than KEPT, it first reads the rest
#include <llama.h>

#include <algorithm>
#include <chrono>
#include <cmath>
#include <fstream>
#include <iostream>
#include <iterator>
#include <map>
#include <sstream>
#include <string>
#include <vector>

namespace {
const int CONTEXT = 2304;

void require(bool holds, const char* what) {
  if (!holds) std::cerr << "llama: " << what << '\n', exit(1);
}

struct Peer {
  llama_context* context;
  const llama_vocab* vocabulary;
  int length = 0;

  void truncate(int kept) {
    length = std::min(length, kept);
    llama_memory_seq_rm(llama_get_memory(context), 0, length, -1);
  }

  void read(const std::vector<llama_token>& tokens, bool wants_all) {
    auto batch = llama_batch_init(tokens.size(), 0, 1);
    for (auto token : tokens) {
      int at = batch.n_tokens++;
      batch.token[at] = token, batch.pos[at] = length++, batch.n_seq_id[at] = 1, batch.seq_id[at][0] = 0;
      batch.logits[at] = wants_all || at + 1 == int(tokens.size());
    }
    require(llama_decode(context, batch) == 0, "cannot decode");
    llama_batch_free(batch);
  }

  void tokenize(const std::string& path) {
    std::ifstream file(path);
    std::string text(std::istreambuf_iterator<char>(file), {});
    std::vector<llama_token> tokens(3 * text.size() + 8);
    int count = llama_tokenize(vocabulary, text.data(), text.size(), tokens.data(), tokens.size(), true, true);
    require(count > 0, "cannot tokenize");
    std::copy_n(tokens.begin(), count, std::ostream_iterator<int>(std::cout, " "));
  }

  double loss(const std::vector<llama_token>& tokens) {
    truncate(0);
    read(tokens, true);
    double total = 0;
    for (size_t at = 1; at < tokens.size(); at++) {
      const float *logits = llama_get_logits_ith(context, at - 1), *end = logits + llama_vocab_n_tokens(vocabulary);
      double greatest = *std::max_element(logits, end), sum = 0;
      std::for_each(logits, end, [&](float logit) { sum += std::exp(logit - greatest); });
      total += greatest + std::log(sum) - logits[tokens[at]];
    }
    return total / (tokens.size() - 1);
  }

  double time(int kept, int count, int batches) {
    truncate(kept);
    if (length < kept) read(std::vector<llama_token>(kept - length, 100), false);
    auto start = std::chrono::steady_clock::now();
    for (llama_token token = 100; batches > 0; batches--) {
      read(std::vector<llama_token>(count, token), false);
      const float* logits = llama_get_logits_ith(context, -1);
      token = std::max_element(logits, logits + llama_vocab_n_tokens(vocabulary)) - logits;
    }
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  }
};
}  // namespace

int main(int count, char** arguments) {
  llama_log_set([](auto level, auto text, auto) { std::cerr << (level == GGML_LOG_LEVEL_ERROR ? text : ""); }, nullptr);
  llama_backend_init();
  if (count == 5 && arguments[1] == std::string("quantize")) {
    const std::map<std::string, llama_ftype> types = {
        {"Q8_0", LLAMA_FTYPE_MOSTLY_Q8_0}, {"Q4_0", LLAMA_FTYPE_MOSTLY_Q4_0}, {"Q4_K_M", LLAMA_FTYPE_MOSTLY_Q4_K_M}};
    auto options = llama_model_quantize_default_params();
    options.ftype = types.at(arguments[4]);
    return llama_model_quantize(arguments[2], arguments[3], &options);
  }
  require(count == 4, "give a model, the threads, and 0 or 1 for flash attention");
  auto model = llama_model_load_from_file(arguments[1], llama_model_default_params());
  require(model, "cannot load the model");
  auto options = llama_context_default_params();
  options.n_ctx = options.n_batch = CONTEXT;
  options.n_threads = options.n_threads_batch = std::stoi(arguments[2]);
  options.flash_attn_type = std::stoi(arguments[3]) ? LLAMA_FLASH_ATTN_TYPE_ENABLED : LLAMA_FLASH_ATTN_TYPE_DISABLED;
  Peer peer{llama_init_from_model(model, options), llama_model_get_vocab(model)};
  require(peer.context, "cannot make a context");

  std::cout.precision(9);
  for (std::string line, command; std::getline(std::cin, line); std::cout << std::endl) {
    std::istringstream words(line);
    words >> command;
    if (command == "tokenize") {
      peer.tokenize(line.substr(command.size() + 1));
      continue;
    }
    std::vector<int> numbers(std::istream_iterator<int>(words), {});
    std::cout << (command == "loss" ? peer.loss(numbers) : peer.time(numbers.at(0), numbers.at(1), numbers.at(2)));
  }
}

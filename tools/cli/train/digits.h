// The bytes of digits.npz, which BUILD embeds.

#ifndef SHARDWISE_TOOLS_CLI_TRAIN_DIGITS_H_
#define SHARDWISE_TOOLS_CLI_TRAIN_DIGITS_H_

#include <cstddef>

namespace shardwise::cli {

extern const unsigned char kDigits[];
extern const size_t kDigitsSize;

inline constexpr char kDigitsCredit[] =
    "E. Alpaydin and C. Kaynak, Optical Recognition of Handwritten Digits, UCI Machine Learning "
    "Repository, CC BY 4.0";

}  // namespace shardwise::cli

#endif  // SHARDWISE_TOOLS_CLI_TRAIN_DIGITS_H_

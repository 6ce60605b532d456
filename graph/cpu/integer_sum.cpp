#include "graph/cpu/integer_sum.h"

#include <llvm/IR/IntrinsicInst.h>

namespace sot::graph {
namespace {

/// Whether an instruction that uses some of the sums leaves them sums.
bool keepsSums(const llvm::Instruction &user, const PartialSums &sums) {
  auto isSum = [&](const llvm::Value *value) { return sums.contains(value); };
  if (llvm::isa<llvm::ExtractValueInst>(user)) return true;
  if (const auto *comparison = llvm::dyn_cast<llvm::ICmpInst>(&user))
    return comparison->isSigned() && llvm::all_of(user.operands(), isSum);
  if (llvm::isa<llvm::PHINode>(user)) return llvm::all_of(user.operands(), isSum);
  if (llvm::isa<llvm::SelectInst>(user))
    return llvm::all_of(llvm::drop_begin(user.operands()), isSum);
  const auto *checked = llvm::dyn_cast<llvm::WithOverflowInst>(&user);
  if (checked && !checked->isSigned()) return false;
  const unsigned op = checked ? unsigned{checked->getBinaryOp()} : user.getOpcode();
  if (op == llvm::Instruction::Sub) return !isSum(user.getOperand(1));
  return op == llvm::Instruction::Add && isSum(user.getOperand(0)) != isSum(user.getOperand(1));
}

} // namespace

PartialSums findPartialSums(const llvm::Loop &loop, const llvm::PHINode &phi) {
  if (!phi.getType()->isIntegerTy(64)) return {};
  PartialSums sums{&phi};
  llvm::SmallVector<const llvm::Instruction *> users{&phi};
  for (size_t next = 0; next < users.size(); ++next) {
    if (!sums.contains(users[next])) continue;
    for (const llvm::User *each : users[next]->users()) {
      const auto *user = llvm::cast<llvm::Instruction>(each);
      if (!loop.contains(user) || llvm::is_contained(users, user)) continue;
      users.push_back(user);
      if (!user->getType()->isIntegerTy(1)) sums.insert(user);
    }
  }
  const bool isSum = sums.contains(phi.getIncomingValueForBlock(loop.getLoopLatch())) &&
                     llvm::all_of(llvm::drop_begin(users), [&](const llvm::Instruction *user) {
                       return keepsSums(*user, sums);
                     });
  return isSum ? sums : PartialSums();
}

} // namespace sot::graph

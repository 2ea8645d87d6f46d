// Makes an op's arguments from the fuzzer's bytes. They fit its signature, and are otherwise arbitrary.
#pragma once

#include "input.h"
#include "stand_in.h"

namespace tfgraph {

// Both take their bytes in the order of the signature.
tf::Construction attributes_from(Input& input, const tf::OpBuilder& op);
tf::Context tensors_from(Input& input, const tf::OpBuilder& op, const tf::Construction& construction);

}  // namespace tfgraph

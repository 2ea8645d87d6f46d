// Each of these tells TensorFlow of one op. The op's own file says what it does.
#pragma once

namespace tfgraph {

void register_fetch();
void register_strings();
void register_parse();
void register_unpack();
void register_gather();
void register_pad();
void register_narrow();
void register_join();
void register_histogram();
void register_resize();
void register_scale();
void register_standardize();
void register_take();
void register_fill();
void register_adjust();

}  // namespace tfgraph

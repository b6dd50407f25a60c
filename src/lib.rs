//! Moves tensors losslessly between formats.

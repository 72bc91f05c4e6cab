//! Derivatives of any order for ordinary burn code.

#[allow(dead_code)]
mod convert;
#[allow(dead_code)]
mod import;
#[allow(dead_code)]
mod replay;

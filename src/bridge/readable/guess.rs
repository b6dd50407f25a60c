//! The dtype of values that state none.

use super::Token;
use crate::base::{Result, error};
use crate::dtype::DType;

#[derive(Default)]
pub(in crate::bridge) struct Guess {
    dtype: Option<DType>,
    has_negative: bool,
    exceeds_i64: bool,
    /// The first integer that f64 would round.
    inexact: Option<String>,
}

impl Guess {
    pub fn see(&mut self, token: &Token<'_>) {
        match *token {
            Token::Integer(value) => {
                self.has_negative |= value < 0;
                self.exceeds_i64 |= value > i64::MAX.into();
                if value as f64 as i128 != value {
                    self.inexact.get_or_insert_with(|| value.to_string());
                }
            }
            // An integer of more than 64 bits comes as a float.
            Token::Float(value, Some(text))
                if value.abs() >= u64::MAX as f64
                    && !text.iter().any(|byte| b".eE".contains(byte))
                    && format!("{value:.0}").as_bytes() != text =>
            {
                self.inexact
                    .get_or_insert_with(|| text.iter().take(40).copied().map(char::from).collect());
            }
            _ => {}
        }
        self.dtype = match (self.dtype, token) {
            (None | Some(DType::I64), Token::Float(..)) => Some(DType::F64),
            // Text among numbers can only be NaN or an infinity.
            (Some(DType::I64), Token::Text(_))
            | (Some(DType::String), Token::Integer(_) | Token::Float(..)) => Some(DType::F64),
            (None, Token::Integer(_)) => Some(DType::I64),
            (None, Token::Bool(_)) => Some(DType::Bool),
            (None, Token::Text(_) | Token::LongText(_)) => Some(DType::String),
            (guess, _) => guess,
        }
    }

    pub fn dtype(&self) -> Result<DType> {
        match (self.dtype.unwrap_or(DType::F64), &self.inexact) {
            (DType::I64, _) if self.exceeds_i64 && !self.has_negative => Ok(DType::U64),
            (DType::F64, Some(integer)) => Err(error!(
                Unsupported,
                "no dtype holds the integer {integer} and the other values exactly; state a \"dtype\" to round it"
            )),
            (dtype, _) => Ok(dtype),
        }
    }
}

//! Optimizers, which run where their variable's or table's data is.

use std::collections::BTreeMap;
use std::ptr::null;

use crate::sys::sw_variable_options;
use crate::value::RawValue;
use crate::{DType, Layout, Lookup, Result, Tensor, Value, Variable, push};

/// An update rule and its settings. `docs/optimizers.md` has the formulas.
#[derive(Clone)]
pub struct Optimizer(pub(crate) RawValue);
debug!(Optimizer);

impl Optimizer {
    /// Stochastic gradient descent.
    pub fn sgd(lr: f64, momentum: f64, weight_decay: f64) -> Result<Self> {
        unsafe { make!(sw_optimizer_sgd(lr, momentum, weight_decay)) }.map(Self)
    }

    /// Adagrad. `eps` is usually 1e-10, and the accumulator usually starts at 0.
    pub fn adagrad(lr: f64, eps: f64, initial_accumulator: f64) -> Result<Self> {
        unsafe { make!(sw_optimizer_adagrad(lr, eps, initial_accumulator, 0)) }.map(Self)
    }

    /// Adagrad with one accumulator for each row.
    pub fn row_wise_adagrad(lr: f64, eps: f64, initial_accumulator: f64) -> Result<Self> {
        unsafe { make!(sw_optimizer_adagrad(lr, eps, initial_accumulator, 1)) }.map(Self)
    }

    /// Adam with decoupled weight decay. `betas` are usually (0.9, 0.999), and `eps` 1e-8.
    pub fn adam(lr: f64, betas: (f64, f64), eps: f64, weight_decay: f64) -> Result<Self> {
        unsafe { make!(sw_optimizer_adam(lr, betas.0, betas.1, eps, weight_decay)) }.map(Self)
    }

    /// FTRL-Proximal with the power -0.5. The accumulator usually starts at 0.1.
    pub fn ftrl(lr: f64, l1: f64, l2: f64, initial_accumulator: f64) -> Result<Self> {
        unsafe { make!(sw_optimizer_ftrl(lr, l1, l2, initial_accumulator)) }.map(Self)
    }

    fn options(&self) -> sw_variable_options {
        sw_variable_options { optimizer: self.0.as_ptr(), ..Default::default() }
    }
}

impl Variable {
    /// As [`Variable::new`], for one that takes gradients.
    pub fn with_optimizer(initial: &Tensor, optimizer: &Optimizer) -> Result<Self> {
        let options = optimizer.options();
        unsafe { make!(sw_variable_create_from_tensor(null(), initial.as_ptr(), &options)) }
    }

    /// As [`Variable::sharded`], for one that takes gradients.
    pub fn sharded_with_optimizer(
        layout: &Layout,
        dtype: DType,
        shape: &[usize],
        initializer: impl Into<Value>,
        optimizer: &Optimizer,
    ) -> Result<Self> {
        let (initializer, options) = (RawValue::new(initializer)?, optimizer.options());
        unsafe {
            with_shape!(
                make!(sw_variable_create_sharded(null(), layout.as_ptr(), dtype as i32; shape; initializer.as_ptr(), &options))
            )
        }
    }

    /// Takes one step of its optimizer, on the rows at `indices` or on all of it.
    pub fn apply_gradients(&self, gradients: &Tensor, indices: Option<&Tensor>) -> Result<()> {
        let lookup: Lookup = indices.map_or_else(|| self.whole(), |rows| self.rows(rows));
        push(&[lookup], &[Some(gradients)])
    }

    /// The settings that its optimizer was given, as a dict; or `Value::None`.
    pub fn optimizer_settings(&self) -> Result<Value> {
        unsafe { make!(sw_variable_optimizer(self.as_ptr())) }
    }

    /// Sets its optimizer's rate for later steps.
    pub fn set_learning_rate(&self, rate: f64) -> Result<()> {
        unsafe { call!(sw_variable_set_learning_rate(self.as_ptr(), null(), rate)) }
    }

    /// Its optimizer's current rate.
    pub fn learning_rate(&self) -> Result<f64> {
        unsafe { make!(sw_variable_learning_rate(self.as_ptr(), null())) }
    }

    /// How many steps its optimizer has taken.
    pub fn steps(&self) -> Result<i64> {
        unsafe { make!(sw_variable_steps(self.as_ptr(), null())) }
    }

    /// A copy of each of its optimizer's slots.
    pub fn slots(&self) -> Result<BTreeMap<String, Tensor>> {
        unsafe { value!(sw_variable_slots(self.as_ptr(), null())) }
    }
}

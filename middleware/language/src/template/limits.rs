//! Refuses the parts of Jinja with which a few steps can fill the memory. Fuel bounds only the number of steps.

use eventloom_model::BadInput;
use minijinja::machinery::ast::{BinOpKind, CallArg, Expr, Stmt};

use super::broken;
use super::filters::{FILTERS, TESTS};

type Checked = Result<(), BadInput>;

/// The variables that a template multiplies, each as a path. Text times a number would repeat the text.
#[derive(Default)]
pub(super) struct Factors(Vec<Vec<String>>);

pub(super) fn check(text: &str) -> Result<Factors, BadInput> {
    let tree =
        minijinja::machinery::parse(text, super::NAME, Default::default()).map_err(|error| broken(&error))?;
    let mut checker = Checker::default();
    checker.statement(&tree).map(|()| checker.factors)
}

impl Factors {
    pub fn check(&self, context: &serde_json::Value) -> Result<(), String> {
        let is_number = |path: &&Vec<String>| path.iter().fold(context, |value, key| &value[key]).is_number();
        match self.0.iter().find(|path| !is_number(path)) {
            Some(path) => Err(format!("it multiplies `{}`, which is not a number", path.join("."))),
            None => Ok(()),
        }
    }
}

#[derive(Default)]
struct Checker {
    factors: Factors,
    is_in_loop: bool,
}

fn refuse(what: &str, remedy: &str) -> Checked {
    Err(BadInput::new(format!("a template cannot {what}"), remedy))
}

fn path(expr: &Expr) -> Option<Vec<String>> {
    match expr {
        Expr::Var(variable) => Some(vec![variable.id.to_owned()]),
        Expr::GetAttr(member) => Some([path(&member.expr)?, vec![member.name.to_owned()]].concat()),
        _ => None,
    }
}

/// Whether it is a written format that asks for no wide field, and uses each argument once.
fn is_short_format(expr: Option<&Expr>) -> bool {
    let Some(Expr::Const(constant)) = expr else { return false };
    let is_short = |field: &str| {
        let flags = field.split(|c: char| c.is_alphabetic() || c == '%').next().unwrap_or_default();
        !flags.contains(['*', '('])
            && flags.split(|c: char| !c.is_ascii_digit()).all(|digits| digits.len() < 3)
    };
    constant.value.as_str().is_some_and(|text| text.replace("%%", "").split('%').skip(1).all(is_short))
}

impl Checker {
    fn statements(&mut self, statements: &[Stmt]) -> Checked {
        statements.iter().try_for_each(|statement| self.statement(statement))
    }

    fn statement(&mut self, statement: &Stmt) -> Checked {
        match statement {
            Stmt::Template(whole) => self.statements(&whole.children),
            Stmt::EmitRaw(_) => Ok(()),
            Stmt::EmitExpr(emit) => self.expression(&emit.expr),
            Stmt::IfCond(choice) => {
                self.expression(&choice.expr)?;
                self.statements(&choice.true_body)?;
                self.statements(&choice.false_body)
            }
            Stmt::ForLoop(each) => {
                let list = match &each.iter {
                    Expr::Filter(filter) if filter.name == "items" && filter.args.is_empty() => {
                        filter.expr.as_ref()
                    }
                    other => Some(other),
                };
                if each.recursive || list.and_then(path).is_none() {
                    return refuse(
                        "loop over this expression",
                        "loop over a field, as in {% for one in evidence %}",
                    );
                }
                let was_in_loop = std::mem::replace(&mut self.is_in_loop, true);
                self.expressions(&each.filter_expr)?;
                self.statements(&each.body)?;
                self.is_in_loop = was_in_loop;
                self.statements(&each.else_body)
            }
            _ => refuse("use this statement", "use only {{ … }}, {% if %} and {% for %}"),
        }
    }

    fn expressions<'a>(&mut self, all: impl IntoIterator<Item = &'a Expr<'a>>) -> Checked {
        all.into_iter().try_for_each(|expr| self.expression(expr))
    }

    fn arguments(&mut self, arguments: &[CallArg]) -> Checked {
        arguments.iter().try_for_each(|argument| match argument {
            CallArg::Pos(expr) | CallArg::Kwarg(_, expr) => self.expression(expr),
            _ => refuse("unpack arguments", "write each argument separately"),
        })
    }

    fn expression(&mut self, expr: &Expr) -> Checked {
        let is_constant = |item: &Expr| matches!(item, Expr::Const(_));
        match expr {
            Expr::Var(_) | Expr::Const(_) => Ok(()),
            Expr::GetAttr(member) => self.expression(&member.expr),
            Expr::GetItem(item) => self.expressions([&item.expr, &item.subscript_expr]),
            Expr::Slice(slice) => self.expressions(
                [&slice.start, &slice.stop, &slice.step].into_iter().flatten().chain([&slice.expr]),
            ),
            Expr::UnaryOp(unary) => self.expression(&unary.expr),
            Expr::BinOp(binary) => {
                if matches!(binary.op, BinOpKind::Mul) {
                    self.factor(&binary.left)?;
                    self.factor(&binary.right)?;
                }
                self.expressions([&binary.left, &binary.right])
            }
            Expr::Compare(chain) => {
                self.expressions(chain.ops.iter().map(|step| &step.expr).chain([&chain.expr]))
            }
            Expr::IfExpr(choice) => {
                self.expressions(choice.false_expr.iter().chain([&choice.test_expr, &choice.true_expr]))
            }
            Expr::Filter(filter) if !FILTERS.contains(&filter.name) => refuse(
                &format!("use the filter `{}`", filter.name),
                &format!("use one of {}", FILTERS.join(", ")),
            ),
            Expr::Filter(filter) if filter.name == "format" && !is_short_format(filter.expr.as_ref()) => {
                refuse("use this format", "write it like '%.1f' | format(t)")
            }
            Expr::Filter(filter) => {
                self.expressions(&filter.expr).and_then(|()| self.arguments(&filter.args))
            }
            Expr::Test(test) if !TESTS.contains(&test.name) => {
                refuse(&format!("use the test `{}`", test.name), &format!("use one of {}", TESTS.join(", ")))
            }
            Expr::Test(test) => self.expression(&test.expr).and_then(|()| self.arguments(&test.args)),
            Expr::List(list) if list.items.iter().all(is_constant) => Ok(()),
            Expr::Tuple(tuple) if tuple.items.iter().all(is_constant) => Ok(()),
            Expr::Map(map) if map.keys.iter().chain(&map.values).all(is_constant) => Ok(()),
            Expr::List(_) | Expr::Tuple(_) | Expr::Map(_) => {
                refuse("build a list or a map from variables", "write each of them in its own {{ … }}")
            }
            Expr::Call(_) => refuse("call functions", "use a filter, as in {{ t | round(1) }}"),
        }
    }

    fn factor(&mut self, expr: &Expr) -> Checked {
        use BinOpKind::{Add, Div, FloorDiv, Mul, Pow, Sub};
        match (expr, path(expr)) {
            (_, Some(path)) if !self.is_in_loop => {
                self.factors.0.push(path);
                Ok(())
            }
            (Expr::Const(constant), _) if constant.value.is_number() => Ok(()),
            (Expr::UnaryOp(_), _) => Ok(()),
            (Expr::Filter(filter), _)
                if ["abs", "float", "int", "length", "round"].contains(&filter.name) =>
            {
                Ok(())
            }
            (Expr::BinOp(binary), _) if matches!(binary.op, Sub | Mul | Div | FloorDiv | Pow) => Ok(()),
            (Expr::BinOp(sum), _) if matches!(sum.op, Add) => {
                self.factor(&sum.left).and_then(|()| self.factor(&sum.right))
            }
            _ => refuse("multiply a value that may not be a number", "write it like (value | float) * 100"),
        }
    }
}

//! SmallBank: six short transactions on a savings and a checking balance for each customer.

use std::cell::Cell;

use anyhow::Result;
use rand::RngExt;
use tacit_db::Db;

use crate::check::{self, Findings};
use crate::client::{Client, Tried};
use crate::suite::{Outcome, Random, Records, Suite, another, pick};
use crate::table::{Key, rows};
use crate::{Scale, Workload};

const ACCOUNT: u8 = b'a';
const CHECKING: u8 = b'c';
const SAVINGS: u8 = b's';
const PARTS: u32 = 10;
/// In cents, like all money here.
const OPENING_BALANCE: i64 = 1_000_000;
const OVERDRAFT_PENALTY: i64 = 100;

rows! {
    /// The customer's name.
    Account[64] {}
}

#[derive(Clone, Copy)]
enum Kind {
    Amalgamate,
    Balance,
    DepositChecking,
    SendPayment,
    TransactSavings,
    WriteCheck,
}

const MIX: [(u32, Kind); 6] = [
    (15, Kind::Amalgamate),
    (15, Kind::Balance),
    (15, Kind::DepositChecking),
    (25, Kind::SendPayment),
    (15, Kind::TransactSavings),
    (15, Kind::WriteCheck),
];

pub struct Input {
    kind: Kind,
    customer: u32,
    payee: u32,
    amount: i64,
}

#[derive(Clone)]
pub struct SmallBank {
    customers: u32,
    /// What acknowledged transactions have paid into the bank, less what they have taken out.
    paid_in: Cell<i64>,
}

impl SmallBank {
    pub fn new(scale: Scale) -> Self {
        let customers = if scale == Scale::Full { 1_000_000 } else { 1500 };
        Self { customers, paid_in: Cell::new(0) }
    }
}

/// Reads the customers' accounts and these balances, in one step.
async fn read<const N: usize>(
    client: &mut Client,
    customers: &[u32],
    keys: [&Key; N],
) -> Tried<[i64; N]> {
    customers.iter().for_each(|&customer| client.get(Key::new(ACCOUNT, &[customer])));
    keys.into_iter().for_each(|key| client.get(key.clone()));
    client.step().await?;
    customers.iter().try_for_each(|_| client.row::<Account>().map(drop))?;
    let mut balances = [0; N];
    for balance in &mut balances {
        *balance = client.row()?;
    }
    Ok(balances)
}

impl Suite for SmallBank {
    type Input = Input;

    const NAME: &str = "SmallBank";
    const BLOCK_SIZE: u32 = 128;
    const GROWTH: (u64, u64) = (0, 0);

    fn parts(&self) -> u32 {
        PARTS
    }

    fn populate(&self, part: u32, _: &mut Random, records: &mut Records) {
        for customer in self.customers * part / PARTS..self.customers * (part + 1) / PARTS {
            records.add(Key::new(ACCOUNT, &[customer]), &Account {});
            records.add(Key::new(CHECKING, &[customer]), &OPENING_BALANCE);
            records.add(Key::new(SAVINGS, &[customer]), &OPENING_BALANCE);
        }
    }

    fn draw(&self, _: Workload, _: u32, random: &mut Random) -> Input {
        let (kind, customer) = (pick(&MIX, random), random.random_range(0..self.customers));
        let amount = match kind {
            Kind::TransactSavings => random.random_range(-10_000..=10_000),
            _ => random.random_range(1..=10_000),
        };
        Input { kind, customer, payee: another(customer, self.customers, random), amount }
    }

    /// One that is declined for lack of funds commits with no writes, which confirms its reads.
    async fn attempt(&self, input: &Input, client: &mut Client) -> Tried<Outcome> {
        let Input { kind, customer, payee, amount } = *input;
        let (checking, savings) = (Key::new(CHECKING, &[customer]), Key::new(SAVINGS, &[customer]));
        let (payees, mut paid_in) = (Key::new(CHECKING, &[payee]), 0);
        match kind {
            Kind::Amalgamate => {
                let all = read(client, &[customer, payee], [&checking, &savings, &payees]).await?;
                client.set(checking, &0i64);
                client.set(savings, &0i64);
                client.set(payees, &all.iter().sum::<i64>());
            }
            Kind::Balance => {
                read(client, &[customer], [&checking, &savings]).await?;
            }
            Kind::DepositChecking | Kind::TransactSavings => {
                let key = if matches!(kind, Kind::DepositChecking) { checking } else { savings };
                let [balance] = read(client, &[customer], [&key]).await?;
                if amount > 0 || balance + amount >= 0 {
                    paid_in = amount;
                    client.set(key, &(balance + amount));
                }
            }
            Kind::SendPayment => {
                let [from, to] = read(client, &[customer, payee], [&checking, &payees]).await?;
                if from >= amount {
                    client.set(checking, &(from - amount));
                    client.set(payees, &(to + amount));
                }
            }
            Kind::WriteCheck => {
                let [balance, saved] = read(client, &[customer], [&checking, &savings]).await?;
                paid_in = -amount - if balance + saved < amount { OVERDRAFT_PENALTY } else { 0 };
                client.set(checking, &(balance + paid_in));
            }
        }
        client.commit().await?;
        self.paid_in.update(|sum| sum + paid_in);
        Ok(Outcome::Committed)
    }

    fn check(&self, db: &Db, findings: &mut Findings) -> Result<()> {
        let mut money = 0;
        for table in [CHECKING, SAVINGS] {
            let balances = check::rows::<0, i64>(db, &Key::new(table, &[]))?;
            findings.require(
                balances.len() == self.customers as usize,
                "each customer has two balances",
            );
            findings.require(
                table == CHECKING || balances.iter().all(|&(_, balance)| balance >= 0),
                "no savings are overdrawn",
            );
            money += balances.iter().map(|(_, balance)| balance).sum::<i64>();
        }
        findings.require(
            money == 2 * OPENING_BALANCE * i64::from(self.customers) + self.paid_in.get(),
            "the money is what was loaded and paid in, less what was taken out",
        );
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::Bench;

    #[test]
    fn the_check_finds_each_kind_of_damage() {
        let bench = Bench::after(SmallBank::new(Scale::Small), Workload::Smallbank);
        assert_ne!(bench.suite().paid_in.get(), 0);
        // This customer's rows lie beyond the check's first chunk.
        let key = |table| Key::new(table, &[1499]);
        bench.changed(key(CHECKING), |balance: &mut i64| *balance += 1, &["the money"]);
        bench.changed(key(SAVINGS), |balance: &mut i64| *balance = -1, &["no savings"]);
        bench.without(key(SAVINGS), &["each customer"]);
    }
}

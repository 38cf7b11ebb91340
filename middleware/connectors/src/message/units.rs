//! From a payload's number to the service's unit.

use eventloom_model::Unit;

use crate::spelling::shown;

/// The codes of SenML and of UN/CEFACT, which NGSI-LD uses, that are not also spellings of ours.
const CODES: &str = "%RH=% %EL=% 1/min=/min FAH=[degF] CEL=Cel KEL=K MTS=m/s KMH=km/h HM=mph KNT=kn H67=mm/h \
    MTR=m KMT=km CMT=cm MMT=mm FOT=ft INH=inch SMI=mi C26=ms HUR=h PAL=Pa A97=hPa KPA=kPa MPA=MPa MBR=mbar \
    PS=psi KGM=kg GRM=g MGM=mg TNE=t LBR=lb MTQ=m3 LTR=L MLT=mL GLL=gal MQS=m3/s MQH=m3/h G51=L/s L2=L/min \
    E32=L/h WTT=W C31=mW KWT=kW MAW=MW JOU=J KJO=kJ 3B=MJ WHR=Wh KWH=kWh MWH=MWh VLT=V 2Z=mV KVT=kV AMP=A \
    4K=mA HTZ=Hz KHZ=kHz RPM=rpm GQ=ug/m3 GP=mg/m3 M1=mg/L P1=% 59=ppm 61=ppb DD=deg C81=rad 2N=dB";

/// `value * scale + offset` is in `unit`.
#[derive(Clone, Debug)]
pub(super) struct Scaling {
    pub scale: f64,
    pub offset: f64,
    pub unit: Option<String>,
}

impl Default for Scaling {
    fn default() -> Self {
        Self::of(None)
    }
}

pub(super) fn known(spelling: &str) -> Option<Unit> {
    let coded = || CODES.split(' ').find_map(|pair| pair.strip_prefix(spelling)?.strip_prefix('='));
    Unit::known(spelling).or_else(|| Unit::known(coded()?))
}

impl Scaling {
    pub(super) fn of(unit: Option<&str>) -> Self {
        Self { scale: 1.0, offset: 0.0, unit: unit.map(str::to_owned) }
    }

    pub(super) fn changes_numbers(&self) -> bool {
        (self.scale, self.offset) != (1.0, 0.0)
    }

    /// A service with no unit takes the number in the payload's.
    pub(super) fn apply(&self, value: f64, target: Option<&Unit>) -> Result<f64, String> {
        let value = if self.changes_numbers() { tidy(value * self.scale, self.offset) } else { value };
        let (Some(spelling), Some(target)) = (self.unit.as_deref(), target) else { return Ok(value) };
        // SenML's plain ratio.
        let (value, spelling) = if spelling == "/" && target.code() != "/" {
            (tidy(value * 100.0, 0.0), "%")
        } else {
            (value, spelling)
        };
        let unit = |spelling| known(spelling).unwrap_or_else(|| Unit::new(spelling));
        match unit(spelling).conversion_to(&unit(target.code())) {
            Some(conversion) => Ok(conversion.apply(value)),
            None => Err(format!(
                "`{}` does not convert to the service's `{target}`; correct the unit on one side",
                shown(spelling)
            )),
        }
    }
}

/// The sum to 14 digits of its larger term, so that 3 tenths are 0.3 and do not pass `> 0.3`.
pub(super) fn tidy(a: f64, b: f64) -> f64 {
    let decimals = 13.0 - a.abs().max(b.abs()).log10().floor();
    format!("{:.*}", decimals.clamp(0.0, 320.0) as usize, a + b).parse().unwrap_or(a + b)
}

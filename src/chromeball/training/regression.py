"""Linear models of a few features, of which the last is the constant 1."""

import torch
import torch.nn.functional as F
from torch import Tensor


def logistic_regression(features: Tensor, answers: Tensor, penalty: float) -> Tensor:
    """Each feature's weight in the log odds that the answer is true, by Newton's method."""
    standardise = _standardising(features)
    features = features @ standardise
    weights, ridge = torch.zeros(features.shape[1]), _ridge(features, penalty)
    for _ in range(12):
        probabilities = (features @ weights).sigmoid()
        slope = features.T @ (probabilities - answers.float()) + ridge @ weights
        curvature = (features.T * probabilities * (1 - probabilities)) @ features + ridge
        weights -= torch.linalg.solve(curvature, slope)
    return standardise @ weights


def ridge_regression(features: Tensor, answers: Tensor, is_known: Tensor, penalty: float) -> Tensor:
    """Each feature's weight in each column of `answers`, from the rows where they are known."""
    standardise = _standardising(features)
    known = features[is_known] @ standardise
    return standardise @ torch.linalg.solve(known.T @ known + _ridge(known, penalty), known.T @ answers[is_known])


def _ridge(features: Tensor, penalty: float) -> Tensor:
    """The constant goes free."""
    return torch.diag(F.pad(torch.full((features.shape[1] - 1,), penalty * len(features)), (0, 1)))


def _standardising(features: Tensor) -> Tensor:
    """The matrix that gives each feature a mean of 0 and a deviation of 1."""
    deviation = features.std(0).clamp(min=1e-6)
    matrix = torch.diag(1 / deviation)
    matrix[-1] = -features.mean(0) / deviation
    matrix[-1, -1] = 1
    return matrix
